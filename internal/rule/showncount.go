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
	if err != nil || c == nil {
		return err
	}
	statesShown := c.asked.Stated && c.asked.Value == d.ShownBefore
	// A live 0 is not kept, since nothing else would bring the workload back.
	if !statesShown || c.live == d.ShownBefore || c.live == 0 {
		return nil
	}
	d.Decision.Outcome, d.Decision.Asked, d.Decision.Live = finding.Kept, c.asked, c.live
	c.hold(w, d)
	return nil
}
