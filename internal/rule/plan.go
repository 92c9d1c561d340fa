package rule

import (
	"errors"
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// rules run in this order, and each sees the decision as the earlier ones left it.
//
// A new rule goes before annotate, which stores what the others have put in the entry. It has these duties:
//   - For a change, it makes Decision.Corrected true: by draft.keptFor for a field, or by Decision.Outcome for the
//     count. Otherwise the change is not reported, and does not count against removing the guard.
//   - If the write needed no help, it sets Decision.LeftFieldsAlone, which counts for removing the guard.
//   - If it keeps a field against a stated value, it adds that to KeptPaths.
//   - If its change could hide a fault for which the server would refuse the write, it sets DryRunFirst.
var rules = []*rule{
	{
		run: keepAutoscaledCount, needs: needsCount, blocksOnError: true, summarySuffices: true,
		applies: func(w *Write) bool { return w.Claim != nil && !w.IsCreate },
	},
	{
		// For a PUT or an apply, the rule above reads whether the object exists.
		run: setStartCount, needs: needsNothing, summarySuffices: true,
		applies: func(w *Write) bool { return (w.Claim != nil || w.MayClaim) && !w.Resource.Scale },
	},
	{
		run: discardShownCount, needs: needsCountAndWorkload, summarySuffices: true,
		applies: func(w *Write) bool { return w.Claim == nil && !w.IsCreate && !w.MayStoreShown && w.MayShow() },
	},
	{
		run: keepCounters, needs: needsStatus, skipIfForbidden: true, onStatus: true,
		applies: func(w *Write) bool {
			// A custom resource may have no status subresource.
			writesStatus := w.IsStatusWrite || !ownership.BuiltIn(w.Resource.GroupResource())
			return w.MayShow() && !w.IsCreate && !w.Resource.Scale && writesStatus
		},
	},
	{
		run: keepManagedCount, needs: needsCountAndWorkload,
		applies: func(w *Write) bool {
			rules := w.countKeeps()
			return w.Claim == nil && !w.IsCreate && len(rules) > 0 && (!w.Resource.Scale || namesManagers(rules))
		},
	},
	{
		run: keepFields, needs: needsLive,
		applies: func(w *Write) bool {
			return !w.Resource.Scale && len(w.keeps()) > 0 && (!w.IsCreate || w.storesDigests())
		},
	},
	{
		run: copyHPAAnnotations, needs: needsSourceHPAs,
		applies: func(w *Write) bool {
			isHPA := w.Resource.GroupResource() == hpaResource && !w.Resource.Scale
			return isHPA && len(w.Route.HPAAnnotations) > 0 && (w.Name == "" || len(derivations(w)) > 0)
		},
	},
	{
		run: annotate, needs: needsAnnotation, skipIfForbidden: true, onStatus: true, summarySuffices: true,
		applies: func(w *Write) bool {
			mayDrop := w.SharesAnnotation && !w.IsCreate && !w.Resource.Scale
			return w.MayShow() || w.Enforced() && (w.storesDigests() || mayDrop)
		},
	},
	{
		// A summary does not suffice, since the view must know the workload's owners.
		run: writeBack, needs: needsNothing,
		applies: func(w *Write) bool {
			return w.Claim != nil && w.Enforced() && !w.DryRun && len(w.Route.WriteBacks(w.Name)) > 0
		},
	},
}

type rule struct {
	// applies decides by the route, the URL and the autoscaler. It must not use Body, which may not have been read.
	applies func(w *Write) bool
	// needs names what must be read.
	needs func(w *Write) []Read
	// run makes the rule's changes. After an error, all that it did to the draft is thrown away.
	run func(w *Write, reads Reads, d *draft) error

	// blocksOnError says that a write must not go on if the rule fails.
	blocksOnError bool
	// skipIfForbidden skips the rule if the caller may not read what it needs, unless a setting asks for the rule.
	skipIfForbidden bool
	// onStatus says that the rule also applies to writes to the status subresource.
	onStatus bool
	// summarySuffices says that for a PUT it needs only the live object's UID, resourceVersion, generateName,
	// annotation, count and status.replicas. Those are the summaryPaths of package view.
	summarySuffices bool
}

func needsNothing(*Write) []Read { return nil }

func needsLive(w *Write) []Read { return readsIf(!w.IsCreate, w.Live()) }

func needsStatus(w *Write) []Read { return readsIf(w.Body.Reaches([]string{"status"}), w.Live()) }

func needsCount(w *Write) []Read { return readsIf(w.Body.Reaches(w.CountPath()), w.Live()) }

func needsCountAndWorkload(w *Write) []Read {
	return readsIf(w.Body.Reaches(w.CountPath()), w.Live(), w.Workload())
}

func readsIf(needed bool, reads ...Read) []Read {
	if !needed {
		return nil
	}
	return slices.Clone(reads) // so that the arguments are not allocated when they are not needed
}

// draft is one rule's own copy of the plan so far.
type draft struct {
	Plan
	edit *rewrite.Edit
	// anyVersion says that the rule's result stays right if the live object changes.
	// Otherwise the write is pinned: it gets a resourceVersion precondition.
	anyVersion bool
	// warning is what the rule could not do. Unlike an error, it lets the rule's other changes stand.
	warning error
}

// Plan is what to do with a write, given one version of what was read.
type Plan struct {
	// Result has no Body if the write is to go on as it came.
	rewrite.Result
	// Version is that of the live object, or empty if none was read.
	Version string
	// DryRunFirst says that the changes might hide a fault for which the server would refuse the write.
	DryRunFirst bool
	// Original, if set, replaces the write as it came in a dry run. See asShown.
	Original []byte
	// KeptPaths are the fields that were kept against a stated value, spelled as in the conflict of an apply.
	KeptPaths []string
	// Blocked says why the write may neither go on nor be changed.
	Blocked error

	// The rest takes effect once the server has accepted the write.
	Decision   finding.Decision
	WriteBacks []policy.WriteBack
	// PendingEntry is to be patched into the annotation, where the write itself cannot carry it.
	PendingEntry *asked.Entry
	// ShownBefore is the count that the annotation holds for the caller, and ShownAfter the one that the write
	// itself leaves there. 0 means none.
	ShownBefore, ShownAfter int64
	// OmitsCount says that the view is to stop, since the caller no longer states a count.
	OmitsCount bool
	// SetsStart says that Body creates the object at the count that it had.
	SetsStart bool
	// Annotates says that Body has the annotation added.
	// RestoresAnnotation says that the caller could see the annotation, and would have dropped it.
	Annotates, RestoresAnnotation bool
	// entry is the caller's in the live annotation, with what the rules have changed.
	entry   asked.Entry
	failure error
	// examined says that rules have seen the body and all that they read, so that a lack of failure means something.
	examined bool
}

// NeedsFreshRead reports whether the plan rests on a read that no precondition guards, so a cached one will not do.
func (p Plan) NeedsFreshRead() bool { return p.examined && !p.Conditional }

func rulesFor(w *Write) (found []*rule) {
	if w.Mode() == policy.Pass {
		return nil
	}
	for _, r := range rules {
		if (!w.IsStatusWrite || r.onStatus) && r.applies(w) {
			found = append(found, r)
		}
	}
	return found
}

// Applies reports whether any rule wants to see the write's body.
func Applies(w *Write) bool { return len(rulesFor(w)) > 0 }

// Needs names what must be read for the write, once each.
// The live object comes last, since the write may be pinned to it.
func Needs(w *Write) (reads []Read) {
	if w.Body == nil {
		return nil
	}
	for _, r := range rulesFor(w) {
		for _, read := range r.needs(w) {
			if !slices.Contains(reads, read) {
				reads = append(reads, read)
			}
		}
	}
	if i := slices.Index(reads, w.Live()); i >= 0 {
		reads = append(slices.Delete(reads, i, i+1), w.Live())
	}
	return reads
}

// SummarySuffices reports whether the write is a PUT for which no rule needs the whole live object.
func SummarySuffices(w *Write) bool {
	needsMore := func(r *rule) bool { return !r.summarySuffices }
	return w.is(rewrite.Put) && !w.Resource.Scale && !slices.ContainsFunc(rulesFor(w), needsMore)
}

// NewPlan runs the rules. One that fails adds a finding, and leaves the results of the others as they are.
func NewPlan(w *Write, reads Reads) Plan {
	p := Plan{Decision: w.newDecision(), examined: len(reads) > 0}
	if w.Body == nil {
		return p.withError(w, w.BodyErr, false)
	}
	live := reads[w.Live()].Object
	if live != nil {
		p.Version, p.Decision.Object.UID = live.Version(), live.Text("metadata", "uid")
		if w.Claim == nil {
			p.Decision.Object.Kind = live.Text("kind")
		}
	}
	w, original, err := asShown(w, reads)
	if err != nil {
		return p.withError(w, err, true)
	}
	p.Original = original
	if w.MayAnnotate() {
		p.entry = w.EntryKey().Read(reads[w.Workload()].Object)
		p.ShownBefore, p.ShownAfter = p.entry.Replicas, p.entry.Replicas
		p.Decision.Viewed = p.Decision.Viewed || p.ShownBefore != 0
	}
	edit := w.Body.Against(live)
	for _, r := range rulesFor(w) {
		d := draft{Plan: p, edit: edit.Fork()}
		if err := d.runRule(r, w, reads); err != nil {
			p = p.withError(w, err, r.blocksOnError)
			continue
		}
		p, edit = d.Plan, d.edit
		p = p.withError(w, d.warning, false)
	}
	if !w.Enforced() {
		p.Result = rewrite.Result{}
	}
	// Every kind in apps takes a PUT with no version. For others, the pin could be what makes it pass.
	needsVersion := w.is(rewrite.Put) && w.Resource.Group != "apps" && (w.Claim == nil || !w.Claim.BuiltIn)
	p.DryRunFirst = p.Body != nil && (p.DryRunFirst || p.Doubtful || p.Pinned && needsVersion)
	return p
}

// runRule also encodes the draft, so that a change which cannot be encoded is known to be this rule's.
func (d *draft) runRule(r *rule, w *Write, reads Reads) (err error) {
	needs := r.needs(w)
	for _, read := range needs {
		switch {
		case !reads[read].Forbidden:
		case r.skipIfForbidden && w.Route.View != policy.ViewAsked && !w.storesDigests():
			return nil
		case read.Scale == w.Resource.Scale:
			return ErrMayNotRead
		default:
			return fmt.Errorf("it may read the scale but not the workload; add to a role of its account: "+
				`{apiGroups: [%q], resources: [%q], verbs: ["get", "patch"]}`, w.Resource.Group, w.Resource.Resource)
		}
	}
	if err := r.run(w, reads, d); err != nil {
		return err
	}
	if !d.anyVersion && slices.Contains(needs, w.Live()) {
		d.edit.Pin()
	}
	d.Result, err = d.edit.Finish()
	return err
}

// withError adds an error, if there is one. A missing permission never blocks a write:
// a stopgap must not take the operator down.
func (p Plan) withError(w *Write, err error, blocking bool) Plan {
	blocks := blocking && !errors.Is(err, ErrMayNotRead) || errors.Is(err, rewrite.ErrTooComplex)
	switch {
	case err == nil:
	case blocks && w.Enforced():
		p.Blocked = errors.Join(p.Blocked, err)
	case p.failure == nil || p.failure.Error() != err.Error():
		p.failure = errors.Join(p.failure, err)
	}
	return p
}
