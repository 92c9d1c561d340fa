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
	r := newTestReporter()
	for i := range 2 * maxWorkloads {
		d := putOverFive("web", 2)
		d.Caller, d.Object.Name = fmt.Sprint("ops/operator-", i), fmt.Sprint("web-", i)
		d.KeptFields = strings.Split(strings.Repeat(strings.Repeat("x", 2*maxFieldLength)+" ", 2*maxFields), " ")
		r.Report(finding.Answer{Caller: d.Caller, Routed: true, Verb: "update", Code: 200})
		r.Report(finding.Answer{Caller: fmt.Sprint("ops/other-", i), Verb: "get", Code: 200})
		r.Report(d)
		r.Report(finding.Problem{Kind: finding.RuleFailed, Subject: d.Object.Name, Message: strings.Repeat("é", finding.MaxText)})
	}

	s := r.options.Tracker.Status(time.Hour)
	assert.Len(t, s.Workloads, maxWorkloads)
	assert.EqualValues(t, maxWorkloads, s.Forgotten)
	assert.Len(t, s.Workloads[0].Fields, maxFields)
	assert.Len(t, s.Operators, maxOperators+maxUnroutedCallers)
	assert.Len(t, s.Problems, finding.MaxProblems)
	assert.LessOrEqual(t, len(s.Problems[0].Message), finding.MaxText+len("..."))
	assert.Equal(t, maxWorkloads, r.events.series.Len())
	assert.Equal(t, maxCallerLabels+1, testutil.CollectAndCount(r.metrics.routed))
	assert.EqualValues(t, 2*maxWorkloads-(maxCallerLabels-1), testutil.ToFloat64(r.metrics.corrections.WithLabelValues(overflowCaller, "enforce")))
}

func TestStatusAnswersOnlyLoopbackAndMetricsNameNoWorkload(t *testing.T) {
	r := newTestReporter()
	const name = "secret-project"
	r.Report(putOverFive(name, 3))
	r.Report(finding.Problem{Kind: finding.WriteRefused, Subject: name, Message: name})
	get := func(handler http.Handler, peer, target string) *httptest.ResponseRecorder {
		request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, target, nil), httptest.NewRecorder()
		request.RemoteAddr = peer
		request.Header.Set("X-Forwarded-For", "127.0.0.1")
		handler.ServeHTTP(response, request)
		return response
	}

	for peer, want := range map[string]int{"127.0.0.1:1": 200, "[::1]:1": 200, "[::ffff:127.0.0.1]:1": 200, "192.0.2.1:1": 403, "": 403} {
		response := get(http.HandlerFunc(r.ServeStatus), peer, "/status")
		assert.Equal(t, want, response.Code, peer)
		assert.Equal(t, want == 200, strings.Contains(response.Body.String(), name), peer)
	}
	assert.Contains(t, get(http.HandlerFunc(r.ServeStatus), "127.0.0.1:1", "/status?period=90m").Body.String(), `"period":"1h30m0s"`)
	assert.Equal(t, 400, get(http.HandlerFunc(r.ServeStatus), "127.0.0.1:1", "/status?period=-1s").Code)

	metrics := get(r.Metrics(), "192.0.2.1:1", "/metrics").Body.String()
	assert.Contains(t, metrics, `replicaguard_corrections_total{caller="ops/operator",mode="enforce"} 1`)
	assert.Contains(t, metrics, `replicaguard_problems{kind="write-refused"} 1`)
	assert.NotContains(t, metrics, name)
	complaints, err := testutil.GatherAndLint(r.metrics.registry)
	require.NoError(t, err)
	assert.Empty(t, complaints)
}

func TestAProblemIsLoggedOnceAndEndsWhenClearedOrStale(t *testing.T) {
	r := newTestReporter()
	var log strings.Builder
	r.options.Log = slog.New(slog.NewTextHandler(&log, nil))
	watch := finding.Problem{Kind: finding.BrokenWatch, Subject: "hpas"}
	for range 3 {
		r.Report(watch)
	}
	r.Report(finding.Problem{Kind: finding.WriteRefused, Subject: "web", Object: putOverFive("web", 2).Object})
	assert.Equal(t, 1, strings.Count(log.String(), "broken-watch"))
	assert.Len(t, r.OpenProblems().List(), 2)

	r.clock = r.clock.Add(finding.WriteRefused.Lasts() + time.Second)
	require.Len(t, r.OpenProblems().List(), 1)
	assert.EqualValues(t, 3, r.OpenProblems().List()[0].Count)

	r.Report(finding.Resolved{Kind: watch.Kind, Subject: watch.Subject})
	assert.Empty(t, r.OpenProblems().List())
}

func TestTimeWithABrokenWatchDoesNotCountAsWatched(t *testing.T) {
	r := newTestReporter()
	r.clock = r.clock.Add(time.Minute)
	r.Report(finding.Problem{Kind: finding.BrokenWatch, Subject: "hpas"})
	r.clock = r.clock.Add(time.Hour)
	r.Report(finding.Resolved{Kind: finding.BrokenWatch, Subject: "hpas"})
	r.clock = r.clock.Add(2 * time.Minute)

	watched := r.options.Tracker.Status(time.Hour).Operators[0].Watched
	assert.Equal(t, 3*time.Minute, watched.LengthAfter(time.Time{}))
}

func TestAnAutoscalerThatGoesAfterAnOverriddenWriteIsWarnedOfOnce(t *testing.T) {
	warnings := func(writes ...finding.Decision) (count int32) {
		r := newTestReporter()
		for _, write := range writes {
			r.Report(write)
		}
		for range 2 {
			r.Report(finding.Released{Workload: writes[0].Object, By: writes[0].Autoscaler})
		}
		for _, series := range r.events.series.Values() {
			if series.reason == "AutoscalerGone" && series.warning {
				count += series.count
			}
		}
		return count
	}

	audited := putOverFive("web", 2)
	audited.Audit = true
	assert.EqualValues(t, 1, warnings(putOverFive("web", 2)))
	assert.Zero(t, warnings(putOverFive("web", 2), putOverFive("web", 5)))
	assert.Zero(t, warnings(audited))
}
