package server

import (
	"net/http"

	"github.com/gorilla/mux"
	"k8s.io/apiserver/pkg/server/healthz"

	"replicaguard.io/replicaguard/internal/report"
)

// adminRouter lets apiserver's health checks, which want a ServeMux, register with gorilla's router.
type adminRouter struct{ *mux.Router }

func (r adminRouter) Handle(path string, handler http.Handler) { r.Router.Handle(path, handler) }

func adminHandler(ready func() error, reporter *report.Reporter) http.Handler {
	router := adminRouter{mux.NewRouter()}
	healthz.InstallLivezHandler(router, healthz.PingHealthz)
	healthz.InstallReadyzHandler(router, healthz.NamedCheck("autoscalers", func(*http.Request) error { return ready() }))
	router.Handle("/metrics", reporter.Metrics())
	router.Handle("/status", reporter.Status())
	return router
}
