package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"replicaguard.io/replicaguard/internal/text"
	"replicaguard.io/replicaguard/pkg/ownership"
)

// observation is what one version of a workload says of its count, and of who writes it.
type observation struct {
	count      *int64
	uid        types.UID
	generation int64
	created    time.Time
	origin
	// tracked says that the object has managedFields that can be read.
	tracked bool
	// scaled says that an autoscaler is a field manager of the count. writers are the others.
	scaled  bool
	writers []ownership.Holder
	// specWrites has the last write of each manager of the spec, whether or not it manages the count.
	// metadataWrites has those of the other managers: one that set the count and a label is left with the label.
	specWrites, metadataWrites []managerWrite
	// replicaSet is a Deployment's newest. It is empty while older ones have pods too.
	replicaSet string
}

// managerWrite is a field manager, and when it last changed a workload.
type managerWrite struct {
	ownership.Holder
	at time.Time
}

func (w *Workload) observe(object *unstructured.Unstructured) observation {
	fields, tracked := managedFields(object)
	o := observation{
		uid: object.GetUID(), generation: object.GetGeneration(), created: object.GetCreationTimestamp().Time,
		origin: originOf(object), tracked: tracked, replicaSet: soleReplicaSet(object),
	}
	if count, found, _ := unstructured.NestedInt64(object.Object, w.countField.Path...); found {
		o.count = &count
	}
	spec := fieldpath.PathElement{FieldName: new("spec")}
	for _, e := range fields.Entries {
		write := managerWrite{ownership.Holder{Manager: e.Manager, Applies: e.Applies}, e.Time}
		switch {
		case e.Subresource != "":
		case e.Set.Members.Has(spec) || !e.Set.WithPrefix(spec).Empty():
			o.specWrites = append(o.specWrites, write)
		default:
			o.metadataWrites = append(o.metadataWrites, write)
		}
	}
	for _, holder := range fields.HoldersOf(w.countField) {
		controls := func(a listedAutoscaler) bool { return slices.Contains(a.controllers, holder.Manager) }
		if holder.Autoscaler || holder.Scales && slices.ContainsFunc(w.autoscalers, controls) {
			o.scaled = true
		} else {
			o.writers = append(o.writers, holder)
		}
	}
	return o
}

// field names the count as kubectl explain would.
func (w *Workload) field() string {
	return cmp.Or(strings.Join(w.countField.Path, "."), "spec.replicas")
}

// assess judges a snapshot. A write takes the count from its earlier field managers only by changing it,
// so whoever manages it after the autoscaler has scaled must have changed it since.
func (w *Workload) assess(o observation, now time.Time) {
	w.Replicas, w.Owner, w.last = o.count, o.owner, o
	switch {
	case o.count == nil:
		w.State, w.Evidence = Unknown, "has no "+w.field()
	case !o.tracked:
		w.State, w.Evidence = Unknown, "has no managedFields, so its field managers are unknown"
	case len(o.writers) > 0:
		for _, writer := range o.writers {
			w.addWriter(writer.Manager)
		}
		// A manager that set nothing but the count, through /scale, has no time.
		w.culprit = managerWrite{Holder: o.writers[0]}
		if i := slices.IndexFunc(o.specWrites, func(w managerWrite) bool { return w.Holder == o.writers[0] }); i >= 0 {
			w.culprit = o.specWrites[i]
		}
		state, deed := w.judgeWriter(o, now)
		w.State, w.Evidence = state, w.culprit.Manager+" "+deed
	case o.scaled:
		w.State, w.Evidence = Calm, "the autoscaler is the only field manager of "+w.field()
	default:
		w.State, w.Evidence = Calm, w.field()+" has no field manager"
	}
}

// judgeWriter returns the state of a workload whose count has another writer, and what that writer did.
func (w *Workload) judgeWriter(o observation, now time.Time) (State, string) {
	const notScaled = "the autoscaler has not scaled it yet"
	count, field := *o.count, w.field()
	set := fmt.Sprintf("set %s to %d", field, count)
	applies := slices.ContainsFunc(o.writers, func(h ownership.Holder) bool { return h.Applies })
	switch {
	case count == 0 && !applies && !slices.ContainsFunc(w.autoscalers, undoesZero):
		return Untested, set + ", which operators do on purpose"
	case o.writers[0].Scales && !applies && w.inRange(count):
		return Untested, set + " through /scale, as an autoscaler or a person would"
	case !o.scaled && o.generation != 1 && !w.lastScale().Before(o.created):
		return Fight, fmt.Sprintf("%s after the autoscaler had scaled (%s)", set, text.Ago(w.lastScale(), now))
	case applies:
		return Suspect, fmt.Sprintf(
			"sets %s to %d by server-side apply, so its next apply after a scale resets it or fails", field, count)
	case count == 0:
		return Suspect, set + ", which the autoscaler will undo"
	case o.generation == 1:
		return Untested, fmt.Sprintf("created it with %s at %d, and %s", field, count, notScaled)
	}
	return Suspect, fmt.Sprintf("is the field manager of %s, at %d, and %s", field, count, notScaled)
}

func undoesZero(a listedAutoscaler) bool { return a.UndoesZero }

// zeroQuestions ask the workload's autoscalers about a count of 0. Each call reads from the server.
type zeroQuestions struct {
	// claimed reports whether the 0 is an autoscaler's own, and undone whether one would scale up from it.
	claimed, undone func() bool
}

// follow judges a later version, and returns the reset that led to it, if any.
func (w *Workload) follow(o observation, now time.Time, zero zeroQuestions) *Reset {
	last, before := w.last, w.Replicas
	w.Replicas, w.last = o.count, o
	if before == nil || o.count == nil || *before == *o.count {
		return nil
	}
	// A scale to 0 leaves the count with no manager, so only the autoscaler can say whether it was its own.
	if *o.count == 0 && !o.scaled && zero.undone() {
		return w.addReset(o, *before, now)
	}
	if len(o.writers) == 0 {
		// Once the autoscaler takes the count from its creator, the workload is calm. A suspect or a fight stays one.
		if w.State == Untested && (o.scaled || *o.count == 0) {
			w.Writers = nil
			w.assess(o, now)
		}
		return nil
	}
	scaledBefore := last.scaled || *before == 0 && len(last.writers) == 0 && zero.claimed()
	// Operators go to 0 and back on purpose, and an unknown user of /scale may be the autoscaler itself.
	if *o.count == 0 || !scaledBefore && (*before == 0 || o.writers[0].Scales && w.inRange(*o.count)) {
		return nil
	}
	return w.addReset(o, *before, now)
}

func (w *Workload) addReset(o observation, from int64, now time.Time) *Reset {
	writer := ownership.Holder{Manager: noManager, Scales: true}
	if len(o.writers) > 0 {
		writer = o.writers[0]
		w.addWriter(writer.Manager)
	}
	w.Resets++
	w.LastReset = &Reset{At: now, Writer: writer.Manager, From: from, To: *o.count}
	w.State, w.culprit = Fight, managerWrite{writer, now}
	w.Evidence = fmt.Sprintf("%s seen; %s last changed %s from %d to %d",
		text.Count(w.Resets, "reset"), w.LastReset.who(), w.field(), from, *o.count)
	return w.LastReset
}

func (r *Reset) who() string { return cmp.Or(r.Writer, "a write to /scale") }

func (w *Workload) addWriter(manager string) {
	const maxWriters = 10
	if len(w.Writers) < maxWriters && !slices.Contains(w.Writers, manager) {
		w.Writers = append(w.Writers, manager)
	}
}
