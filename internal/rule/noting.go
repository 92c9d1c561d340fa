package rule

import (
	"reflect"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// noting records on the object what the caller asks for, corrected or not: its count if it is shown that, and the wishes
// that the rules before it have found. Through any other write it carries the live note forward, which the caller would drop.
type noting struct{}

func (noting) reaches(w *Write) bool { return w.View() != nil || w.Enforced() && w.notesValues() }

func (noting) needs(w *Write) []Read {
	mayAsk := w.CountPath() != nil && w.Body.Reaches(w.CountPath()) || w.notesValues() && !w.Status && !w.Resource.Scale
	if w.Creates || !mayAsk && !w.Body.Reaches(asked.Path) && !w.Body.Reads(nil) {
		return nil
	}
	return []Read{w.Live(), w.Workload()}
}

func (noting) traits() traits { return traits{status: true, brief: true} }

func (noting) apply(w *Write, reads Reads, d *draft) error {
	live, workload := reads[w.Live()].Object, reads[w.Workload()].Object
	if (live == nil || workload == nil) && (w.Resource.Scale || !w.Body.CanCreate()) {
		return nil
	}
	// A merge patch that needs no change here leaves any note alone, and one that needs a change is pinned by it.
	d.anyVersion = w.Body.CanStrip() && !w.Body.Declares()
	var old string
	if workload != nil {
		old = workload.Text(asked.Path...)
	}
	if err := noteCount(w, d); err != nil {
		return err
	}
	// Only a new wish changes the note: operators that watch their workloads loop on one that keeps changing.
	next := old
	if !reflect.DeepEqual(d.wishes, w.Subject().Read(workload)) {
		next = w.Subject().Text(workload, d.wishes, d.edit.Text("metadata", "generateName"))
	}
	// A Scale has no annotations, and an apply would conflict with whichever write set the old note.
	if next != old && (w.Resource.Scale || w.Body.Declares() && old != "") {
		d.Unnoted, next = new(d.wishes), old
	}
	if next != "" && !w.Resource.Scale && (next != old || !appliesWithoutNote(w, workload, d.edit)) {
		d.putNoteBack = d.edit.EnsureText(next, asked.Path...) && next == old && w.View() == nil
	}
	return nil
}

// appliesWithoutNote reports whether the write is an apply that leaves the note alone by leaving it out. Were the note
// put in, the apply would take a share in it, which a PUT of what the view showed would take away again, for ever.
func appliesWithoutNote(w *Write, workload *rewrite.Object, edit *rewrite.Edit) bool {
	if !w.Body.Declares() || edit.States(asked.Path) {
		return false
	}
	fields, err := ownership.ParseFields(workload.Value("metadata", "managedFields"))
	return w.Status || err == nil && !fields.Applier(w.Manager, &ownership.Claim{Path: asked.Path}).Holds
}

func noteCount(w *Write, d *draft) error {
	if w.View() == nil || w.Status {
		return nil
	}
	effect, count, err := d.edit.Count(w.CountPath())
	if effect == rewrite.Dropped && w.Resource.Scale {
		count = 0
	}
	if count >= 0 {
		d.wishes.Replicas = &count
	}
	return err
}

// asShown returns the write that does to the live object what this one would do to the object that
// the caller was shown. They differ only for a JSON patch that tests or copies, and then it also returns the new body.
func asShown(w *Write, reads Reads) (_ *Write, body []byte, err error) {
	v, live, workload := w.View(), reads[w.Live()].Object, reads[w.Workload()].Object
	if v == nil || live == nil || workload == nil || !w.Body.Reads(nil) {
		return w, nil, nil
	}
	var shown []rewrite.Member
	if !w.Resource.Scale {
		shown = v.Workload(workload)
	} else if asked, exists := v.Asked(workload); exists {
		shown = v.Scale(live, asked)
	}
	assumed := *w
	if assumed.Body, body, err = w.Body.Assuming(shown); err != nil {
		return w, nil, err
	}
	return &assumed, body, nil
}
