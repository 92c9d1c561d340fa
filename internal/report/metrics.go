package report

import (
	"cmp"
	"strconv"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// Callers beyond maxCallerLabels share one value of the caller label.
const maxCallerLabels, overflowCaller = 100, "(other)"

// metrics name no workload but a stuck one, since anyone who can reach the pod may read them.
type metrics struct {
	registry                                  *prometheus.Registry
	requests, routed, writes, viewChanges     *prometheus.CounterVec
	corrections, writeBacks, problems, events *prometheus.CounterVec
	guardedWrites                             prometheus.Histogram

	mu      sync.Mutex
	callers map[string]bool
}

func newMetrics(options Options) *metrics {
	registry := prometheus.NewRegistry()
	process := collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})
	registry.MustRegister(collectors.NewGoCollector(), process, stateCollector(options))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		registry: registry, callers: map[string]bool{},
		requests: counter("replicaguard_requests_total",
			"Requests, by who made the response: the server or the proxy.", "verb", "code", "source"),
		routed: counter("replicaguard_routed_requests_total",
			"Successful requests of callers that a route matches.", "caller"),
		writes: counter("replicaguard_writes_total",
			"Accepted writes that an autoscaler or a rule had a say in, by what became of spec.replicas.",
			"caller", "mode", "outcome"),
		corrections: counter("replicaguard_corrections_total",
			"Writes that were corrected, or in audit mode would have been.", "caller", "mode"),
		writeBacks: counter("replicaguard_write_backs_total",
			"Kept counts that were copied into a workload's owner.", "caller"),
		viewChanges: counter("replicaguard_view_changes_total",
			"Starts and stops of showing a caller its own count.", "caller", "change", "reason"),
		problems: counter("replicaguard_problems_total", "Times that a problem was seen.", "kind"),
		events:   counter("replicaguard_event_writes_total", "Writes of Events to the API server.", "result"),
		guardedWrites: with.NewHistogram(prometheus.HistogramOpts{
			Name: "replicaguard_guarded_write_duration_seconds",
			Help: "Time until a guarded write is answered, the server's share included.",
		}),
	}
	with.NewCounterFunc(prometheus.CounterOpts{
		Name: "replicaguard_log_lines_dropped_total",
		Help: "Lines that were dropped because the log was blocked or closed.",
	}, func() float64 { return float64(options.DroppedLines()) })
	// A series that starts at 0 lets increase() see its first step.
	m.events.WithLabelValues("ok")
	m.events.WithLabelValues("error")
	for kind := range evidence.ProblemKinds {
		m.problems.WithLabelValues(string(kind))
	}
	return m
}

// stateCollector makes the gauges at each scrape.
type stateCollector Options

// Describe sends nothing, since the series come and go. The registry then does not collect until a scrape.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (options stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		// This fails for a label that is not UTF-8, which must not spoil the scrape.
		desc := prometheus.NewDesc(name, help, nil, labels)
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, value); err == nil {
			out <- metric
		}
	}
	gauge("replicaguard_build_info", "Always 1.", 1, prometheus.Labels{"version": options.Version})
	ready := 0.0
	if options.Tracker.Proxy.Ready() == nil {
		ready = 1
	}
	gauge("replicaguard_ready", "1 once the autoscalers are known, else 0.", ready, nil)
	gauge("replicaguard_certificate_expiry_timestamp_seconds", "When the serving certificate expires.",
		float64(options.CertificateExpiry().Unix()), nil)
	// This lets an alert find the records that no running guard has.
	if name := options.Tracker.Record(); name != "" {
		gauge("replicaguard_record_info", "1 for the ConfigMap that is the guard's record.", 1,
			prometheus.Labels{"configmap": name})
	}

	overrides := map[policy.Mode]float64{}
	for _, override := range options.Policy().Switches {
		overrides[override.Mode]++
	}
	for _, mode := range policy.Modes {
		gauge("replicaguard_mode_switched", "Modes that are set for a time, and in force.", overrides[mode],
			prometheus.Labels{"mode": string(mode)})
	}

	problems := map[finding.ProblemKind]float64{}
	for _, p := range options.Tracker.Problems.List() {
		problems[p.Kind]++
		if p.Kind == finding.Stuck && p.Caller != nil {
			// Prometheus gives "namespace" to the pod that it scrapes.
			labels := prometheus.Labels{
				"caller": evidence.CallerName(*p.Caller), "workload_namespace": p.Object.Namespace,
				"resource": resourceOf(p.Object), "workload": p.Object.Name,
			}
			gauge("replicaguard_stuck_workload", "1 for each workload on which a caller is stuck.", 1, labels)
		}
	}
	for kind := range evidence.ProblemKinds {
		gauge("replicaguard_problems", "Problems that /status lists now.", problems[kind],
			prometheus.Labels{"kind": string(kind)})
	}
}

func (m *metrics) callerLabel(caller string) string {
	caller = evidence.CallerName(caller)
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

func (m *metrics) countRequest(answer finding.Answer) {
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

func (m *metrics) countWrite(d finding.Decision) {
	caller, mode := m.callerLabel(d.Caller), string(policy.Enforce)
	if d.Audit {
		mode = string(policy.Audit)
	}
	m.writes.WithLabelValues(caller, mode, cmp.Or(string(d.Outcome), "no-autoscaler")).Inc()
	if d.Corrected() {
		m.corrections.WithLabelValues(caller, mode).Inc()
	}
}
