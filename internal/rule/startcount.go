package rule

import (
	"cmp"
	"fmt"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// setStartCount starts an autoscaled workload that is made again at the count that it had.
func setStartCount(w *Write, reads Reads, d *draft) error {
	found := reads[w.Live()]
	if w.Claim == nil || !w.StatesAll() || found.Object != nil || found.Forbidden {
		return nil
	}
	autoscaler := w.Claim.Autoscaler
	had := cmp.Or(w.CountAtDelete, autoscaler.DesiredReplicas)
	effect, stated, err := d.edit.Count(w.Claim.Path)
	// The server refuses a count that is not valid.
	if err != nil || had == 0 || effect == rewrite.Stated && stated <= 0 {
		return err
	}
	start := min(max(had, autoscaler.MinReplicas), autoscaler.MaxReplicas)
	if w.StartRefused {
		d.warning = fmt.Errorf("the API server refuses to create it with the %d replicas that it had; "+
			"look for an admission rule or a schema that forbids that count", start)
		return nil
	}
	asked := finding.Asked{Value: stated, Stated: effect == rewrite.Stated}
	if !asked.Stated {
		asked.Value = defaultCount(w)
	}
	if asked.Value == start {
		return nil
	}
	d.edit.Preserve(w.Claim.Path, start)
	d.Decision.Outcome, d.Decision.Asked, d.Decision.Live = finding.Kept, asked, start
	d.SetsStart = true
	// A custom resource may bound or require its count.
	d.DryRunFirst = !ownership.BuiltIn(w.Resource.GroupResource())
	return nil
}
