package report

import (
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/status"
	"replicaguard.io/replicaguard/internal/text"
)

// Status serves /status, with verdicts for the period in the query. It names workloads, so it
// answers only localhost, from which a port-forward comes.
func (r *Reporter) Status() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if peer, err := netip.ParseAddrPort(request.RemoteAddr); err != nil || !isLocalhost(peer.Addr()) {
			const refusal = "/status answers localhost only; run `replicaguard status`, or use kubectl port-forward"
			http.Error(w, refusal, http.StatusForbidden)
			return
		}
		period := status.DefaultPeriod
		if stated := request.URL.Query().Get("period"); stated != "" {
			var err error
			if period, err = time.ParseDuration(stated); err != nil || period <= 0 {
				http.Error(w, "period must be a positive duration, such as 90m or 24h", http.StatusBadRequest)
				return
			}
		}
		w.Header().Set("Content-Type", "application/json")
		body, _ := json.Marshal(r.snapshot(period)) // It holds only texts, numbers and times.
		_, _ = io.WriteString(w, text.SafeJSON(string(body))+"\n")
	})
}

// isLocalhost is narrower than IsLoopback, since Istio forwards the whole mesh's connections from 127.0.0.6.
func isLocalhost(peer netip.Addr) bool {
	return peer.Unmap() == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || peer == netip.IPv6Loopback()
}

func (r *Reporter) snapshot(period time.Duration) status.Status {
	p := r.options.Policy()
	r.mu.Lock()
	r.refreshInherited()
	s := r.ledger.memory(r.now())
	r.ledger.addPresent(&s, p)
	r.mu.Unlock()
	addShown(&s, r.options.Shown())
	s.Version, s.Ready, s.Problems, s.Switches = r.options.Version, r.options.Ready(), []status.Problem{}, p.Switches
	for _, p := range r.activeProblems() {
		s.Problems = append(s.Problems, p.Problem)
	}
	s.Sort()
	s.Judge(period)
	return s
}

// addPresent adds to a memory what the policy says now, and each account that it names outright and that has never called.
func (l *ledger) addPresent(s *status.Status, p *policy.Policy) {
	for _, o := range l.unrouted.All() {
		s.Operators = append(s.Operators, o.Operator)
	}
	listed := map[string]bool{}
	for _, o := range s.Operators {
		listed[o.Caller] = true
	}
	for _, route := range p.Routes {
		for _, account := range route.ServiceAccounts {
			if route.Mode != policy.Pass && !listed[account] && !strings.Contains(account, "*") {
				s.Operators, listed[account] = append(s.Operators, status.Operator{Caller: account, Routed: true}), true
			}
		}
	}
	for i, o := range s.Operators {
		s.Operators[i].Viewed, s.Operators[i].Mode = p.HasViewAsked(callerOf(o.Caller)), p.ModeOf(callerOf(o.Caller))
	}
	for i, w := range s.Workloads {
		s.Workloads[i].Mode, s.Workloads[i].Trace = string(l.workloads.Peek(w.Key).modeUnder(p)), status.Trace{}
	}
}

// modeUnder returns the mode that the caller's next write to the workload would meet.
func (w *workload) modeUnder(p *policy.Policy) policy.Mode {
	route, matched := p.Match(callerOf(w.Caller), w.Namespace)
	if !matched {
		return policy.Pass
	}
	annotated, _ := policy.ParseMode(w.annotation) // a bad one is ignored
	return route.ModeUnder(annotated)
}
