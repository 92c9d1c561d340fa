package report

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/text"
)

// Metrics serves /metrics.
func (r *Reporter) Metrics() http.Handler {
	// A compressor costs more memory than these few kilobytes save.
	options := promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 8}
	return promhttp.HandlerFor(r.metrics.registry, options)
}

// ServeStatus serves /status, with verdicts for the period in the query. It names workloads, so it
// answers only localhost, from which a port-forward comes.
func (r *Reporter) ServeStatus(w http.ResponseWriter, request *http.Request) {
	if peer, err := netip.ParseAddrPort(request.RemoteAddr); err != nil || !isLocalhost(peer.Addr()) {
		const refusal = "/status answers localhost only; run `replicaguard status`, or use kubectl port-forward"
		http.Error(w, refusal, http.StatusForbidden)
		return
	}
	period, err := time.ParseDuration(cmp.Or(request.URL.Query().Get("period"), evidence.DefaultPeriod.String()))
	if err != nil || period <= 0 {
		http.Error(w, "period must be a positive duration, such as 90m or 24h", http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	body, _ := json.Marshal(r.options.Tracker.Status(period)) // It holds only strings, numbers and times.
	_, _ = io.WriteString(w, text.SafeJSON(string(body))+"\n")
}

// isLocalhost is narrower than IsLoopback, since Istio forwards the whole mesh's connections from 127.0.0.6.
func isLocalhost(peer netip.Addr) bool {
	return peer.Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || peer == netip.IPv6Loopback()
}
