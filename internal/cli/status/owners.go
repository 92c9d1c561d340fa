package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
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
	Workload           evidence.Key `json:"workload"`
	Group              string       `json:"group"`
	Kind               string       `json:"kind"`
	Name               string       `json:"name"`
	Generation         int64        `json:"generation"`
	ObservedGeneration int64        `json:"observedGeneration"`
	Message            string       `json:"message"`
}

// correction is a row of a report whose count is being kept, with one of its owners once those are known.
type correction struct {
	report   *Report
	row      evidence.Workload
	owner    objectKey
	ownerUID types.UID
}

func (c correction) workload() objectKey {
	return objectKey{schema.GroupKind{Group: c.row.Group, Kind: c.row.Kind}, c.row.Namespace, c.row.Name}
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
	lagging := slices.DeleteFunc(slices.Clone(owned), func(c correction) bool {
		return !c.lags(before[c.owner], before[c.owner])
	})
	if len(lagging) > 0 {
		pause()
		after := reader.read(ctx, keysOf(lagging, ownerOf))
		for _, c := range lagging {
			if c.lags(before[c.owner], after[c.owner]) {
				c.report.LaggingOwners = append(c.report.LaggingOwners, c.describe(after[c.owner]))
			}
		}
	}

	for _, c := range slices.Concat(corrected, owned) {
		for _, kind := range []schema.GroupKind{c.workload().kind, c.owner.kind} {
			err := reader.failures[kind]
			if err != nil && !slices.Contains(c.report.OwnersUnchecked, err.Error()) {
				c.report.OwnersUnchecked = append(c.report.OwnersUnchecked, err.Error())
				slices.Sort(c.report.OwnersUnchecked)
			}
		}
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
			c.owner, c.ownerUID = objectKey{kind, c.row.Namespace, owner.Name}, owner.UID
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
	fix := "It may be waiting for its own replica count without writing again; "
	switch {
	case c.row.Shown != nil || c.report.Operator(c.row.Caller).Viewed:
		fix = "It is shown its own count already; check its rollout and its log, " +
			"and use writeBack if it counts pods itself"
	case c.report.setViewAsked != "":
		fix += "to set view: asked, run: " + c.report.setViewAsked
	default:
		fix += "set view: asked on its route, and restart it"
	}
	return LaggingOwner{
		Workload: c.row.Key, Group: c.owner.kind.Group, Kind: c.owner.kind.Kind, Name: owner.Name,
		Generation: owner.Generation, ObservedGeneration: observed,
		Message: fmt.Sprintf("%s, which owns %s in %s, is at generation %d, and its operator has observed only %d. %s",
			c.owner.title(), c.row.Title(), c.row.Namespace, owner.Generation, observed, fix),
	}
}
