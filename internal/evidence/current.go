package evidence

import (
	"strings"
	"time"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// Status returns the answer to /status, with verdicts for a period.
func (t *Tracker) Status(period time.Duration) Status {
	p, shown := t.policy(), t.Proxy.Shown()
	t.mu.Lock()
	s := t.snapshot()
	for _, o := range t.unrouted.Values() {
		s.Operators = append(s.Operators, o.Operator)
	}
	for i, w := range t.workloads.Values() {
		s.Workloads[i].Mode, s.Workloads[i].Trace = string(w.modeUnder(p)), Trace{}
	}
	t.mu.Unlock()

	s.Ready, s.Problems, s.Switches = t.Proxy.Ready() == nil, []Problem{}, p.Switches
	for _, open := range t.Problems.List() {
		s.Problems = append(s.Problems, problemOf(open))
	}
	s.addRoutes(p)
	s.addShown(shown)
	s.sort()
	s.Judge(period)
	return s
}

// modeUnder returns the mode that the caller's next write to the workload would meet.
func (w *workload) modeUnder(p *policy.Policy) policy.Mode {
	route, matched := p.Match(accountOf(w.Caller), w.Namespace)
	if !matched {
		return policy.Pass
	}
	annotated, _ := policy.ParseMode(w.annotation) // A bad one is ignored.
	return route.ModeUnder(annotated)
}

// addRoutes adds what the policy says of each caller, and the accounts that it names but that have never called.
func (s *Status) addRoutes(p *policy.Policy) {
	listed := map[string]bool{}
	for _, o := range s.Operators {
		listed[o.Caller] = true
	}
	for _, route := range p.Routes {
		for _, account := range route.ServiceAccounts {
			if route.Mode != policy.Pass && !listed[account] && !strings.Contains(account, "*") {
				listed[account] = true
				s.Operators = append(s.Operators, Operator{Caller: account, Routed: true})
			}
		}
	}
	for i, o := range s.Operators {
		account := accountOf(o.Caller)
		s.Operators[i].Viewed, s.Operators[i].Mode = p.HasViewAsked(account), p.ModeOf(account)
	}
}

// addShown puts the shown counts into the rows. A workload that the caller has only read gets a row too.
func (s *Status) addShown(shown []finding.Shown) {
	rows := make(map[Key]int, len(s.Workloads))
	for i, w := range s.Workloads {
		rows[w.Key] = i
	}
	for _, one := range shown {
		key := keyOf(one.Caller, one.Object)
		if i, exists := rows[key]; exists {
			s.Workloads[i].Shown = new(one.Count)
		} else if len(s.Workloads) < 2*MaxWorkloads {
			row := Workload{Key: key, Kind: one.Object.Kind, Mode: string(policy.Enforce), Shown: new(one.Count)}
			s.Workloads = append(s.Workloads, row)
		}
	}
}
