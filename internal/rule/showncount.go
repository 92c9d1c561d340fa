package rule

import (
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// shownCount keeps a caller from storing the count that it is shown, while the view waits for a deleted
// autoscaler to come back.
type shownCount struct{}

func (shownCount) reaches(w *Write) bool {
	return w.Claim == nil && !w.Creates && !w.MayStoreShown && w.MayShow()
}

func (shownCount) needs(w *Write) []Read {
	if !w.Body.Reaches(w.CountPath()) {
		return nil
	}
	return []Read{w.Live(), w.Workload()}
}

func (shownCount) traits() traits { return traits{brief: true} }

func (shownCount) apply(w *Write, reads Reads, d *draft) error {
	d.anyVersion = true
	live := reads[w.Live()].Object
	if live == nil || d.ShownBefore == 0 {
		return nil
	}
	c, err := examineCount(w, &ownership.Claim{Path: w.Path}, live, d)
	// Nothing else would bring a workload back from 0.
	if c == nil || !c.asked.Stated || c.asked.Value != d.ShownBefore || c.live == d.ShownBefore || c.live == 0 {
		return err
	}
	d.Decision.Outcome, d.Decision.Asked, d.Decision.Live = finding.Kept, c.asked, c.live
	c.hold(w, d)
	return nil
}
