package guards

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/status"
	"replicaguard.io/replicaguard/internal/text"
)

const (
	// catchUpTime is what an operator gets to observe a change that was made just now.
	catchUpTime = 5 * time.Second
	// ownersTimeout keeps a slow server from holding back the rest of the status.
	ownersTimeout = time.Minute
)

// LaggingOwner is the owner of a corrected workload, whose status.observedGeneration stays behind its generation.
// That is the only sign of an operator that writes once and then waits for its own count.
type LaggingOwner struct {
	Workload           status.Key `json:"workload"`
	Group              string     `json:"group"`
	Kind               string     `json:"kind"`
	Name               string     `json:"name"`
	Generation         int64      `json:"generation"`
	ObservedGeneration int64      `json:"observedGeneration"`
	Message            string     `json:"message"`
}

// correction is a row of a report whose count is being kept, with one of its owners once those are known.
type correction struct {
	report   *Report
	row      status.Workload
	owner    objectKey
	ownerUID types.UID
}

func (c correction) workload() objectKey {
	return objectKey{schema.GroupKind{Group: c.row.Group, Kind: c.row.Kind}, types.NamespacedName{Namespace: c.row.Namespace, Name: c.row.Name}}
}

// CheckOwners adds the lagging owners to each report, or why they could not be read. It never fails.
func (rs Reports) CheckOwners(ctx context.Context, client *kube.Client, progress *output.Progress) {
	ctx, cancel := context.WithTimeout(ctx, ownersTimeout)
	defer cancel()
	progress.Update("Reading the owners of corrected workloads")
	rs.checkOwners(ctx, client, func() {
		progress.Update("Giving an operator %s to catch up", text.Span(catchUpTime))
		select {
		case <-ctx.Done():
		case <-time.After(catchUpTime):
		}
	})
}

func (rs Reports) checkOwners(ctx context.Context, client *kube.Client, pause func()) {
	reader := &objectReader{client: client, failures: map[schema.GroupKind]error{}}
	corrected := rs.corrections()
	owned := withOwners(corrected, reader.read(ctx, keysOf(corrected, correction.workload)))
	ownerOf := func(c correction) objectKey { return c.owner }

	before := reader.read(ctx, keysOf(owned, ownerOf))
	lagging := slices.DeleteFunc(slices.Clone(owned), func(c correction) bool { return !c.lags(before[c.owner], before[c.owner]) })
	if len(lagging) > 0 {
		pause()
		after := reader.read(ctx, keysOf(lagging, ownerOf))
		for _, c := range lagging {
			if c.lags(before[c.owner], after[c.owner]) {
				c.report.LaggingOwners = append(c.report.LaggingOwners, c.describe(after[c.owner]))
			}
		}
	}

	unchecked := map[*Report]map[string]bool{}
	for _, c := range slices.Concat(corrected, owned) {
		for _, kind := range []schema.GroupKind{c.workload().kind, c.owner.kind} {
			if err := reader.failures[kind]; err != nil {
				if unchecked[c.report] == nil {
					unchecked[c.report] = map[string]bool{}
				}
				unchecked[c.report][err.Error()] = true
			}
		}
	}
	for report, reasons := range unchecked {
		report.OwnersUnchecked = slices.Sorted(maps.Keys(reasons))
	}
}

func (rs Reports) corrections() (corrected []correction) {
	for i := range rs.Guards {
		for _, row := range rs.Guards[i].Workloads {
			if row.Corrected > 0 && row.Kept != nil && !row.Released && row.Mode == string(policy.Enforce) {
				corrected = append(corrected, correction{report: &rs.Guards[i], row: row})
			}
		}
	}
	return corrected
}

func keysOf(corrected []correction, key func(correction) objectKey) (keys []objectKey) {
	for _, c := range corrected {
		keys = append(keys, key(c))
	}
	return keys
}

// withOwners returns a correction for each owner of each workload. The operator's resource need not be the controller.
func withOwners(corrected []correction, workloads map[objectKey]*object) (owned []correction) {
	for _, c := range corrected {
		workload := workloads[c.workload()]
		if workload == nil {
			continue
		}
		for _, owner := range workload.OwnerReferences {
			kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
			c.owner, c.ownerUID = objectKey{kind, types.NamespacedName{Namespace: c.row.Namespace, Name: owner.Name}}, owner.UID
			owned = append(owned, c)
		}
	}
	return owned
}

// lags reports whether the owner as it is now has yet to observe the generation that it had before.
// A deletion raises the generation too, and operators do not report on that one.
func (c correction) lags(before, now *object) bool {
	if now == nil || now.UID != c.ownerUID || now.DeletionTimestamp != nil {
		return false
	}
	observed, stated := now.observedGeneration()
	return stated && observed < before.Generation
}

func (c correction) describe(owner *object) LaggingOwner {
	observed, _ := owner.observedGeneration()
	cure := "It may be waiting for its own replica count without writing again; set view: asked on its route, and restart it"
	if c.report.setViewAsked != "" {
		cure = "It may be waiting for its own replica count without writing again; to set view: asked, run: " + c.report.setViewAsked
	}
	isViewed := func(o status.Operator) bool { return o.Caller == c.row.Caller && o.Viewed }
	if c.row.Shown != nil || slices.ContainsFunc(c.report.Operators, isViewed) {
		cure = "It is shown its own count already; check its rollout and its log, and use writeBack if it counts pods itself"
	}
	return LaggingOwner{
		Workload: c.row.Key, Group: c.owner.kind.Group, Kind: c.owner.kind.Kind, Name: owner.Name,
		Generation: owner.Generation, ObservedGeneration: observed,
		Message: fmt.Sprintf("%s, which owns %s in %s, is at generation %d, and its operator has observed only %d. %s",
			c.owner.title(), c.row.Title(), c.row.Namespace, owner.Generation, observed, cure),
	}
}
