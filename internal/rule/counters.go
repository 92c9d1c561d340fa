package rule

import (
	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// keepCounters keeps a viewed caller from storing the counts of pods that it was shown.
func keepCounters(w *Write, reads Reads, d *draft) error {
	live := reads[w.Live()].Object
	if live == nil || d.ShownBefore == 0 {
		d.anyVersion = true
		return nil
	}
	if kept, exists := live.Count(w.ReplicasPath); !exists || d.ShownBefore == kept {
		return nil
	}
	truth := asked.ReadCounters(live)
	for i, path := range asked.CounterPaths {
		// An error is about a counter that this kind lacks, or a status that the server will refuse.
		effect, stated, err := d.edit.Count(path)
		if effect == rewrite.Dropped {
			stated = 0
		}
		if err == nil && stated >= 0 && stated != truth[i] {
			d.edit.Preserve(path, truth[i])
		}
	}
	return nil
}
