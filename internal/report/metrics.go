package report

import (
	"cmp"
	"crypto/tls"
	"math"
	"net/http"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// overflowCaller is the caller label of all callers beyond maxCallerLabels.
const overflowCaller = "(other)"

var problemKinds = []finding.ProblemKind{
	finding.MissingRight, finding.BrokenWatch, finding.BadPolicy, finding.BadAnnotation,
	finding.SeveralAutoscalers, finding.WriteRefused, finding.RuleFailed, finding.WriteBackFailed, finding.Stuck, finding.ViewFailed,
	finding.AdmissionChanged,
}

// metrics name no workload but a stuck one, since anyone who can reach the pod may read them.
type metrics struct {
	registry                                  *prometheus.Registry
	requests, routed, writes, viewChanges     *prometheus.CounterVec
	corrections, writeBacks, problems, events *prometheus.CounterVec
	guardedWrites                             prometheus.Histogram

	mu      sync.Mutex
	callers map[string]bool
}

func newMetrics(options Options, activeProblems func() []problem, record func() string) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(stuckWorkloads(activeProblems), recordInfo(record))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels prometheus.Labels, value func() float64) {
		with.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, value)
	}
	m := &metrics{
		registry: registry, callers: map[string]bool{},
		requests:    counter("replicaguard_requests_total", "Requests, by who made the response: the server or the proxy.", "verb", "code", "source"),
		routed:      counter("replicaguard_routed_requests_total", "Successful requests of callers that a route matches.", "caller"),
		writes:      counter("replicaguard_writes_total", "Accepted writes that an autoscaler or a rule had a say in, by what became of spec.replicas.", "caller", "mode", "outcome"),
		corrections: counter("replicaguard_corrections_total", "Writes that were corrected, or in audit mode would have been.", "caller", "mode"),
		writeBacks:  counter("replicaguard_write_backs_total", "Kept counts that were copied into a workload's owner.", "caller"),
		viewChanges: counter("replicaguard_view_changes_total", "Starts and stops of showing a caller its own count.",
			"caller", "change", "reason"),
		problems: counter("replicaguard_problems_total", "Times that a problem was seen.", "kind"),
		events:   counter("replicaguard_event_writes_total", "Writes of Events to the API server.", "result"),
		guardedWrites: with.NewHistogram(prometheus.HistogramOpts{
			Name: "replicaguard_guarded_write_duration_seconds", Help: "Time until a guarded write is answered, the server's share included.",
			Buckets: prometheus.DefBuckets,
		}),
	}
	gauge("replicaguard_build_info", "Always 1.", prometheus.Labels{"version": options.Version}, func() float64 { return 1 })
	gauge("replicaguard_ready", "1 once the autoscalers are known, else 0.", nil, func() float64 {
		if options.Ready() {
			return 1
		}
		return 0
	})
	if options.Certificate != nil {
		gauge("replicaguard_certificate_expiry_timestamp_seconds", "When the serving certificate expires.", nil, func() float64 {
			certificate, err := options.Certificate(&tls.ClientHelloInfo{})
			if err != nil || certificate.Leaf == nil {
				return math.NaN()
			}
			return float64(certificate.Leaf.NotAfter.Unix())
		})
	}
	if options.DroppedLines != nil {
		with.NewCounterFunc(prometheus.CounterOpts{Name: "replicaguard_log_lines_dropped_total", Help: "Lines that were dropped because the log was blocked or closed."},
			func() float64 { return float64(options.DroppedLines()) })
	}
	for _, mode := range policy.Modes {
		gauge("replicaguard_mode_switched", "Modes that are set for a time, and in force.", prometheus.Labels{"mode": string(mode)}, func() (n float64) {
			for _, s := range options.Policy().Switches {
				if s.Mode == mode {
					n++
				}
			}
			return n
		})
	}
	// A series that starts at 0 lets increase() see its first step.
	m.events.WithLabelValues("ok")
	m.events.WithLabelValues("error")
	for _, kind := range problemKinds {
		m.problems.WithLabelValues(string(kind))
		gauge("replicaguard_problems", "Problems that /status lists now.", prometheus.Labels{"kind": string(kind)}, func() (n float64) {
			for _, problem := range activeProblems() {
				if problem.Kind == string(kind) {
					n++
				}
			}
			return n
		})
	}
	return m
}

// recordInfo lets an alert find the records that no running guard has.
func recordInfo(record func() string) prometheus.CollectorFunc {
	desc := prometheus.NewDesc("replicaguard_record_info", "1 for the ConfigMap that is the guard's record.", []string{"configmap"}, nil)
	return func(series chan<- prometheus.Metric) {
		if name := record(); name != "" {
			series <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, 1, name)
		}
	}
}

// stuckWorkloads has a series only while a caller is stuck, so that an alert can name the workload.
func stuckWorkloads(activeProblems func() []problem) prometheus.CollectorFunc {
	// Prometheus gives "namespace" to the pod that it scrapes.
	desc := prometheus.NewDesc("replicaguard_stuck_workload", "1 for each workload on which a caller is stuck.", []string{"caller", "workload_namespace", "resource", "workload"}, nil)
	return func(series chan<- prometheus.Metric) {
		for _, p := range activeProblems() {
			metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, 1, p.Caller, p.object.Namespace, resourceOf(p.object), p.object.Name)
			if err == nil && p.Kind == string(finding.Stuck) {
				series <- metric
			}
		}
	}
}

func (m *metrics) callerLabel(caller string) string {
	caller = callerName(caller)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.callers[caller] {
		if len(m.callers) == maxCallerLabels {
			return overflowCaller
		}
		m.callers[caller] = true
		m.corrections.WithLabelValues(caller, string(policy.Enforce))
		m.corrections.WithLabelValues(caller, string(policy.Audit))
	}
	return caller
}

func (m *metrics) answered(answer finding.Answer) {
	source := "server"
	if answer.Own {
		source = "proxy"
	}
	m.requests.WithLabelValues(answer.Verb, strconv.Itoa(answer.Code), source).Inc()
	if answer.Routed {
		m.routed.WithLabelValues(m.callerLabel(answer.Caller)).Inc()
	}
	if answer.Guarded {
		m.guardedWrites.Observe(answer.Took.Seconds())
	}
}

func (m *metrics) decided(d finding.Decision) {
	caller := m.callerLabel(d.Caller)
	m.writes.WithLabelValues(caller, modeOf(d), cmp.Or(string(d.Outcome), "no-autoscaler")).Inc()
	if d.Corrected() {
		m.corrections.WithLabelValues(caller, modeOf(d)).Inc()
	}
}

// Metrics serves /metrics.
func (r *Reporter) Metrics() http.Handler {
	// A compressor costs more memory than these few kilobytes save.
	return promhttp.HandlerFor(r.metrics.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 8})
}
