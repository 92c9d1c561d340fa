package rule

import (
	"errors"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

var errAnnotationRefused = errors.New("the API server refuses it with the annotation " + asked.Key +
	", so that was left out; make room in the 256 KiB for annotations, or let admission allow this one")

func needsAnnotation(w *Write) []Read {
	setsCount := w.CountPath() != nil && w.Body.Reaches(w.CountPath())
	setsValues := w.storesDigests() && !w.IsStatusWrite && !w.Resource.Scale
	needed := !w.IsCreate && (setsCount || setsValues || w.Body.Reaches(asked.Path) || w.Body.Reads(nil))
	return readsIf(needed, w.Live(), w.Workload())
}

// annotate stores the caller's desired state in the annotation: its count if it is shown that, and the
// digests that earlier rules have made. In any other write it keeps the annotation, which the caller would drop.
func annotate(w *Write, reads Reads, d *draft) error {
	live, workload := reads[w.Live()].Object, reads[w.Workload()].Object
	if (live == nil || workload == nil) && (w.Resource.Scale || !w.Body.CanCreate()) {
		return nil
	}
	followCount(w, workload, d)
	old := workload.Text(asked.Path...)
	// Only a new desired value changes the annotation. Operators that watch their workloads would otherwise loop.
	next := old
	if !d.entry.Equal(w.EntryKey().Read(workload)) {
		next = w.EntryKey().Text(workload, d.entry, d.edit.Text("metadata", "generateName"))
	}
	// A write that needs no change here leaves any annotation alone, unless it replaces the one that was read.
	d.anyVersion = old == "" || w.Body.CanStrip() || w.Resource.Scale
	if w.AnnotationRefused {
		d.warning = errAnnotationRefused
		return nil
	}
	// A Scale has no annotations, an apply would conflict with whichever write set the old one,
	// and only a PUT removes it by leaving it out.
	cannotRemove := next == "" && d.edit.Text(asked.Path...) != ""
	if next != old && (w.Resource.Scale || w.is(rewrite.Apply) && old != "" || cannotRemove) {
		d.PendingEntry, next = new(d.entry), old
	} else {
		d.ShownAfter = d.entry.Replicas
	}
	if next != "" && !w.Resource.Scale && (next != old || !appliesWithoutAnnotation(w, workload, d.edit)) {
		d.Annotates = d.edit.EnsureText(next, asked.Path...)
		d.anyVersion = d.anyVersion && !d.Annotates
		d.RestoresAnnotation = d.Annotates && next == old && !hidesAnnotation(w, workload)
	}
	return nil
}

func hidesAnnotation(w *Write, workload *rewrite.Object) bool {
	return w.Route.NamesViewResource(w.Resource.GroupResource()) && w.EntryKey().HasEntry(workload)
}

// appliesWithoutAnnotation reports whether the write is an apply that leaves the annotation alone by leaving it
// out. If it were added, the apply would become an owner of it. A PUT of what the view showed would then end that
// ownership again, and the two would alternate for ever.
func appliesWithoutAnnotation(w *Write, workload *rewrite.Object, edit *rewrite.Edit) bool {
	if !w.is(rewrite.Apply) || edit.States(asked.Path) {
		return false
	}
	fields, err := ownership.ParseFields(workload.Value("metadata", "managedFields"))
	return w.IsStatusWrite || err == nil && !fields.Applier(w.Manager, &ownership.Claim{Path: asked.Path}).Holds
}

// followCount makes the count that the write states the one that the caller is shown, where the view calls for that.
func followCount(w *Write, workload *rewrite.Object, d *draft) {
	if !w.MayShow() || w.IsStatusWrite {
		return
	}
	effect, count, err := d.edit.Count(w.CountPath())
	if err != nil {
		return // The rule that keeps the count reports it, or the server refuses the write.
	}
	if effect == rewrite.Dropped && w.Resource.Scale {
		count = 0
	}
	shown := d.entry.Replicas
	switch {
	case count < 0:
		// An operator that has been fixed states the template and no count.
		omits := shown != 0 && effect != rewrite.Stated && w.StatesAll() && d.edit.States([]string{"spec", "template"})
		d.OmitsCount = omits && w.Route.View == policy.ViewAuto
	case writesBack(w, workload, d):
	case w.Route.View == policy.ViewAsked,
		// An operator that writes to /scale then waits to read that count, so the view starts at once.
		shown == 0 && w.Resource.Scale && d.Decision.Outcome == finding.Kept,
		shown != 0 && count != shown && !copiesSurge(w, workload, shown, count):
		d.entry = d.entry.WithCount(count, w.Image)
	}
}

// writesBack also goes by the owners that the write is about to give the workload.
func writesBack(w *Write, workload *rewrite.Object, d *draft) bool {
	if len(w.Route.WriteBacks(w.Name)) == 0 {
		return false
	}
	owners := OwnersOf(workload)
	body, _ := d.edit.Asked() // the server refuses a write that has no result
	if result, err := rewrite.ParseObject("", w.Resource, body); err == nil {
		owners = append(owners, OwnersOf(result)...)
	}
	return w.WritesBack(owners)
}

// copiesSurge recognizes an operator that copies status.replicas into the spec during a rollout. Were the view to
// follow, it would be shown a higher status.replicas again, without end.
func copiesSurge(w *Write, workload *rewrite.Object, shown, stated int64) bool {
	live, _ := workload.Count(w.ReplicasPath)
	pods, _ := workload.Count(asked.CounterPaths[asked.Total])
	return stated > shown && stated == asked.Counters{asked.Total: pods}.Shown(shown, live)[asked.Total]
}

// asShown returns the write that does to the live object what this one would do to the object that the caller
// was shown. They differ only for a JSON patch that tests or copies, and then it also returns the new body.
func asShown(w *Write, reads Reads) (_ *Write, body []byte, err error) {
	live, workload := reads[w.Live()].Object, reads[w.Workload()].Object
	if !w.MayShow() || live == nil || workload == nil || !w.Body.Reads(nil) {
		return w, nil, nil
	}
	shown := append(w.EntryKey().Hide(live), w.EntryKey().Read(workload).Show(live, w.CountPath())...)
	assumed := *w
	assumed.Body, body, err = w.Body.Assuming(shown)
	if err != nil {
		return w, nil, err
	}
	return &assumed, body, nil
}
