package report

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
)

func TestMemoryIsBoundedWhateverTheNumberOfWorkloadsAndCallers(t *testing.T) {
	w := newWorld()
	for i := range 2 * maxWorkloads {
		d := w.decision(finding.Kept)
		d.Caller, d.Object.Name = fmt.Sprint("ops/operator-", i), fmt.Sprint("web-", i)
		d.KeptFields = strings.Split(strings.Repeat(strings.Repeat("x", 2*maxFieldLength)+" ", 2*maxFields), " ")
		w.Report(finding.Answer{Caller: d.Caller, Routed: true, Verb: "update", Code: 200})
		w.Report(finding.Answer{Caller: fmt.Sprint("ops/other-", i), Verb: "get", Code: 200})
		w.Report(d)
		w.Report(finding.Problem{Kind: finding.RuleFailed, Subject: d.Object.Name, Message: strings.Repeat("é", maxTextLength)})
	}

	s := w.options.Tracker.Status(time.Hour)
	assert.Len(t, s.Workloads, maxWorkloads)
	assert.EqualValues(t, maxWorkloads, s.Forgotten)
	assert.Len(t, s.Workloads[0].Fields, maxFields)
	assert.Len(t, s.Operators, maxOperators+maxUnroutedCallers)
	assert.Len(t, s.Problems, maxProblems)
	assert.LessOrEqual(t, len(s.Problems[0].Message), maxTextLength+len("..."))
	assert.Equal(t, maxWorkloads, w.events.series.Len())
	assert.Equal(t, maxCallerLabels+1, testutil.CollectAndCount(w.metrics.routed))
	assert.EqualValues(t, 2*maxWorkloads-(maxCallerLabels-1), testutil.ToFloat64(w.metrics.corrections.WithLabelValues(overflowCaller, "enforce")))
}

func TestStatusAnswersOnlyLoopbackAndMetricsNameNoWorkload(t *testing.T) {
	w := newWorld()
	w.name = "secret-project"
	w.put(3)
	w.Report(finding.Problem{Kind: finding.WriteRefused, Subject: w.name, Message: w.name})
	get := func(handler http.Handler, peer, target string) *httptest.ResponseRecorder {
		request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, target, nil), httptest.NewRecorder()
		request.RemoteAddr = peer
		request.Header.Set("X-Forwarded-For", "127.0.0.1")
		handler.ServeHTTP(response, request)
		return response
	}

	for peer, want := range map[string]int{"127.0.0.1:1": 200, "[::1]:1": 200, "[::ffff:127.0.0.1]:1": 200, "192.0.2.1:1": 403, "": 403} {
		response := get(http.HandlerFunc(w.ServeStatus), peer, "/status")
		assert.Equal(t, want, response.Code, peer)
		assert.Equal(t, want == 200, strings.Contains(response.Body.String(), w.name), peer)
	}
	assert.Contains(t, get(http.HandlerFunc(w.ServeStatus), "127.0.0.1:1", "/status?period=90m").Body.String(), `"period":"1h30m0s"`)
	assert.Equal(t, 400, get(http.HandlerFunc(w.ServeStatus), "127.0.0.1:1", "/status?period=-1s").Code)

	metrics := get(w.Metrics(), "192.0.2.1:1", "/metrics").Body.String()
	assert.Contains(t, metrics, `replicaguard_corrections_total{caller="ops/operator",mode="enforce"} 1`)
	assert.Contains(t, metrics, `replicaguard_problems{kind="write-refused"} 1`)
	assert.NotContains(t, metrics, w.name)
	complaints, err := testutil.GatherAndLint(w.metrics.registry)
	require.NoError(t, err)
	assert.Empty(t, complaints)
}

func TestAProblemIsLoggedOnceAndEndsWhenClearedOrStale(t *testing.T) {
	w := newWorld()
	var log strings.Builder
	w.options.Log = slog.New(slog.NewTextHandler(&log, nil))
	watch := finding.Problem{Kind: finding.BrokenWatch, Subject: "hpas"}
	for range 3 {
		w.Report(watch)
	}
	w.Report(finding.Problem{Kind: finding.WriteRefused, Subject: "web", Object: w.decision("").Object})
	assert.Equal(t, 1, strings.Count(log.String(), "broken-watch"))
	assert.Len(t, w.options.Tracker.Problems(), 2)

	w.wait(finding.WriteRefused.Lasts() + time.Second)
	require.Len(t, w.options.Tracker.Problems(), 1)
	assert.EqualValues(t, 3, w.options.Tracker.Problems()[0].Count)

	w.Report(finding.Resolved{Kind: watch.Kind, Subject: watch.Subject})
	assert.Empty(t, w.options.Tracker.Problems())
}

func TestAnAutoscalerThatGoesAfterAnOverriddenWriteIsWarnedOfOnce(t *testing.T) {
	warnings := func(story func(*world)) (count int32) {
		w := newWorld()
		w.scale(5)
		story(w)
		for range 2 {
			w.Report(finding.Released{Workload: w.decision("").Object, By: w.autoscaler})
		}
		for _, series := range w.events.series.Values() {
			if series.reason == "AutoscalerGone" && series.warning {
				count += series.count
			}
		}
		return count
	}

	assert.EqualValues(t, 1, warnings(func(w *world) { w.put(2) }))
	assert.Zero(t, warnings(func(w *world) { w.put(2); w.put(5) }))
	assert.Zero(t, warnings(func(w *world) { w.audit = true; w.put(2) }))
}
