package proxy

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apiserver/pkg/endpoints/request"

	"replicaguard.io/replicaguard/internal/rule"
)

func TestACorrectedZeroAndItsTokenAreDroppedOnceItIsTooLateToSendIt(t *testing.T) {
	s := newShutdowns(nil, nil, nil)
	for name, age := range map[string]time.Duration{"old": 2 * shutdownWithin, "new": 0} {
		w := &write{Write: rule.Write{Namespace: "shop", Name: name}}
		s.zeros.Add(keyOf(&w.Write), &correctedZero{write: w, at: time.Now().Add(-age)})
	}
	elsewhere := &exchange{}
	elsewhere.Request = httptest.NewRequestWithContext(t.Context(), http.MethodDelete, "/", nil)
	elsewhere.Info = &request.RequestInfo{Namespace: "other"}

	s.finish(elsewhere, "")

	assert.Equal(t, []workloadKey{{namespace: "shop", name: "new"}}, s.zeros.Keys())
}
