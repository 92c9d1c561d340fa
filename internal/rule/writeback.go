package rule

import "replicaguard.io/replicaguard/internal/finding"

// writeBack has a kept count copied into the workload's owner, once the server has accepted the write.
type writeBack struct{}

func (writeBack) reaches(w *Write) bool {
	return w.Claim != nil && w.Enforced() && !w.DryRun && len(w.Route.WriteBacks(w.Name)) > 0
}

func (writeBack) needs(*Write) []Read { return nil }

// traits is not brief, since the view must know the workload's owners.
func (writeBack) traits() traits { return traits{} }

func (writeBack) apply(w *Write, _ Reads, d *draft) error {
	// An operator that is told 0 would scale to 0 on purpose, and the zero rule lets it.
	if d.Decision.Outcome == finding.Kept && d.Decision.Live != 0 {
		d.WriteBacks = w.Route.WriteBacks(w.Name)
	}
	return nil
}
