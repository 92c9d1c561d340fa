package rule

import "replicaguard.io/replicaguard/internal/finding"

// discardShownCount keeps a caller from storing the count that it is shown, while the view waits for a deleted
// autoscaler to come back.
func discardShownCount(w *Write, reads Reads, d *draft) error {
	d.anyVersion = true
	if d.ShownBefore == 0 {
		return nil
	}
	c, err := examineCount(w, reads[w.Live()].Object, d)
	// Nothing else would bring a workload back from 0.
	if c == nil || !c.asked.Stated || c.asked.Value != d.ShownBefore || c.live == d.ShownBefore || c.live == 0 {
		return err
	}
	d.Decision.Outcome, d.Decision.Asked, d.Decision.Live = finding.Kept, c.asked, c.live
	c.hold(w, d)
	return nil
}
