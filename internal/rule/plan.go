package rule

import (
	"errors"
	"fmt"
	"slices"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// rules run in this order, and each sees the decision as the earlier ones left it.
var rules = []rule{
	count{}, startCount{}, shownCount{}, counters{}, keptCount{}, keep{}, hpaAnnotations{}, annotation{}, writeBack{},
}

type rule interface {
	// reaches goes by the route, the URL and the autoscaler. The body has not been read.
	reaches(w *Write) bool
	// needs names what must be read.
	needs(w *Write) []Read
	// apply makes the rule's changes. After an error, all that it did to the draft is thrown away.
	apply(w *Write, reads Reads, d *draft) error
	traits() traits
}

type traits struct {
	// vital says that a write must not go on if the rule fails.
	vital bool
	// status says that the rule also reaches writes to the status subresource.
	status bool
	// brief says that for a PUT it looks at no more of the live object than its UID, version, annotation,
	// count and status.replicas.
	brief bool
	// optional says that, unless a setting asks for the rule, a read that is forbidden for it is no fault.
	optional bool
}

// draft is one rule's own copy of the plan so far.
type draft struct {
	Plan
	edit *rewrite.Edit
	// anyVersion says that the rule's result stays right if the live object changes. Else the planner pins the write.
	anyVersion bool
	// shortfall is what the rule could not do. Unlike an error, it lets the rest stand.
	shortfall error
}

// Plan is what to do with a write, given one version of what was read.
type Plan struct {
	// Result has no Body if the write is to go on as it came.
	rewrite.Result
	// Version is that of the live object, or empty if none was read.
	Version string
	// DryRunFirst says that the changes might hide a fault for which the server would refuse the write.
	DryRunFirst bool
	// Original, if set, stands for the write as it came. That was written for what the caller was shown, and this is for the live object.
	Original []byte
	// Contested are the fields that were kept from a stated value, spelled as in the conflict of an apply.
	Contested []string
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
	// Annotates says that Body has the annotation added. RestoresAnnotation says that the caller could see it,
	// and would have dropped it.
	Annotates, RestoresAnnotation bool
	// entry is the caller's in the live annotation, with what the rules have changed.
	entry   asked.Entry
	failure error
	// examined says that rules have seen the body and all that they read, so that a lack of failure means something.
	examined bool
}

// TrustsItsRead reports whether the plan rests on a read that the server will not hold it to.
func (p Plan) TrustsItsRead() bool { return p.examined && !p.Conditional }

func reaching(w *Write) []rule {
	if w.Mode() == policy.Pass {
		return nil
	}
	var found []rule
	for _, r := range rules {
		if (!w.Status || r.traits().status) && r.reaches(w) {
			found = append(found, r)
		}
	}
	return found
}

// Reaches reports whether any rule wants to see the write's body.
func Reaches(w *Write) bool { return len(reaching(w)) > 0 }

// Needs names what must be read for the write, once each.
// The live object comes last, since the write may be pinned to it.
func Needs(w *Write) (reads []Read) {
	if w.Body == nil {
		return nil
	}
	for _, r := range reaching(w) {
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

// NeedsOnlyTheCount reports whether the write is a PUT that only brief rules reach.
func NeedsOnlyTheCount(w *Write) bool {
	return w.Body != nil && w.Body.Replaces() && !w.Resource.Scale && !slices.ContainsFunc(reaching(w), func(r rule) bool { return !r.traits().brief })
}

// Make runs the rules. One that fails adds a finding, and leaves the results of the others as they are.
func Make(w *Write, reads Reads) Plan {
	p := Plan{Decision: w.Undecided(), examined: len(reads) > 0}
	if w.Body == nil {
		return p.failed(w, w.Unread, false)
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
		return p.failed(w, err, true)
	}
	p.Original = original
	if w.MayAnnotate() {
		p.entry = w.Subject().Read(reads[w.Workload()].Object)
		p.ShownBefore, p.ShownAfter = p.entry.Replicas, p.entry.Replicas
		p.Decision.Viewed = p.Decision.Viewed || p.ShownBefore != 0
	}
	edit := w.Body.Against(live)
	for _, r := range reaching(w) {
		d := draft{Plan: p, edit: edit.Fork()}
		if err := d.run(r, w, reads); err != nil {
			p = p.failed(w, err, r.traits().vital)
			continue
		}
		p, edit = d.failed(w, d.shortfall, false), d.edit
	}
	if !w.Enforced() {
		p.Result = rewrite.Result{}
	}
	// Every kind in apps takes a PUT with no version. For others, the pin could be what makes it pass.
	mendsVersion := p.Pinned && w.Body.Replaces() && w.Resource.Group != "apps" && (w.Claim == nil || !w.Claim.BuiltIn)
	p.DryRunFirst = p.Body != nil && (p.DryRunFirst || p.Doubtful || mendsVersion)
	return p
}

// run also encodes the draft, so that a change which cannot be encoded is known to be this rule's.
func (d *draft) run(r rule, w *Write, reads Reads) (err error) {
	needs := r.needs(w)
	askedFor := w.Route.View == policy.ViewAsked || w.storesDigests()
	for _, read := range needs {
		switch {
		case !reads[read].Forbidden:
		case r.traits().optional && !askedFor:
			return nil
		case read.Scale == w.Resource.Scale:
			return ErrMayNotRead
		default:
			return fmt.Errorf(`it may read the scale but not the workload; add to a role of its account: {apiGroups: [%q], resources: [%q], verbs: ["get", "patch"]}`, w.Resource.Group, w.Resource.Resource)
		}
	}
	if err := r.apply(w, reads, d); err != nil {
		return err
	}
	if !d.anyVersion && slices.Contains(needs, w.Live()) {
		d.edit.Pin()
	}
	d.Result, err = d.edit.Finish()
	return err
}

// failed notes an error, if there is one. A missing right never blocks a write: a stopgap must not take the operator down.
func (p Plan) failed(w *Write, err error, vital bool) Plan {
	blocks := vital && !errors.Is(err, ErrMayNotRead) || errors.Is(err, rewrite.ErrTooComplex)
	if err != nil && blocks && w.Enforced() {
		p.Blocked = errors.Join(p.Blocked, err)
	} else if err != nil && (p.failure == nil || p.failure.Error() != err.Error()) {
		p.failure = errors.Join(p.failure, err)
	}
	return p
}
