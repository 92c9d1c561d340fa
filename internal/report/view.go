package report

import (
	"fmt"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/status"
)

func (r *Reporter) viewChanged(f finding.ViewChanged) {
	who, why := rule.Who(f.Caller), f.Reason.Describe()
	change, e := "stopped", event{object: f.Object, caller: f.Caller, reason: "ViewStopped"}
	e.message = fmt.Sprintf("%s is shown the live spec.replicas again, since %s", who, why)
	if f.Started {
		change, e.reason = "started", "ViewStarted"
		e.message = fmt.Sprintf("%s is now shown its own spec.replicas of %d, since %s", who, f.Count, why)
	}
	r.options.Log.Info("view "+change, "caller", f.Caller, "namespace", f.Object.Namespace,
		"resource", resourceOf(f.Object), "name", f.Object.Name, "shown", f.Count, "reason", f.Reason)
	r.metrics.viewChanges.WithLabelValues(r.metrics.callerLabel(f.Caller), change, string(f.Reason)).Inc()
	r.events.add(e, r.now())

	r.mu.Lock()
	defer r.mu.Unlock()
	r.ledger.operator(callerName(f.Caller), r.now()).LastViewed = r.now()
	r.noteChange()
}

// addShown puts the shown counts into the rows. A workload that the caller has only read gets a row too.
func addShown(s *status.Status, shown []finding.Shown) {
	rows := make(map[status.Key]int, len(s.Workloads))
	for i, w := range s.Workloads {
		rows[w.Key] = i
	}
	for _, one := range shown {
		key := keyOf(finding.Decision{Caller: one.Caller, Object: one.Object})
		if i, exists := rows[key]; exists {
			s.Workloads[i].Shown = new(one.Count)
		} else if len(s.Workloads) < 2*maxWorkloads {
			row := status.Workload{Key: key, Kind: one.Object.Kind, Mode: string(policy.Enforce), Shown: new(one.Count)}
			s.Workloads = append(s.Workloads, row)
		}
	}
}
