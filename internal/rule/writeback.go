package rule

import "replicaguard.io/replicaguard/internal/finding"

// writeBack has a kept count copied into the workload's owner, once the server has accepted the write.
func writeBack(w *Write, _ Reads, d *draft) error {
	// An operator that is told 0 would scale to 0 on purpose, and the zero rule lets it.
	if d.Decision.Outcome == finding.Kept && d.Decision.Live != 0 {
		d.WriteBacks = w.Route.WriteBacks(w.Name)
	}
	return nil
}
