package scan

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"replicaguard.io/replicaguard/pkg/ownership"
)

// listItem is an Unstructured that needs no kind, which the items of built-in lists lack.
type listItem struct{ unstructured.Unstructured }

func (i *listItem) UnmarshalJSON(data []byte) error { return utiljson.Unmarshal(data, &i.Object) }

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
	// writes has the last write of each manager of the spec, whether or not it manages the count.
	writes []specWrite
	// metadataWrites has those of the other managers. One that set the count and a label is left with the label.
	metadataWrites []specWrite
	// replicaSet is a Deployment's newest. It is empty while older ones have pods too.
	replicaSet string
}

// specWrite is a field manager, and when it last changed a workload.
type specWrite struct {
	ownership.Holder
	at time.Time
}

func (w *Workload) observe(object *unstructured.Unstructured, field countField) observation {
	o := observation{
		uid: object.GetUID(), generation: object.GetGeneration(), created: object.GetCreationTimestamp().Time,
		origin: originOf(object), replicaSet: soleReplicaSet(object),
	}
	if count, found, _ := unstructured.NestedInt64(object.Object, field.path...); found {
		o.count = &count
	}
	entries, found, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	encoded, _ := json.Marshal(entries) // It came from JSON.
	fields, err := ownership.ParseFields(encoded)
	o.tracked = found && err == nil
	o.writes, o.metadataWrites = lastWrites(encoded)
	for _, holder := range field.holders(fields) {
		if holder.Autoscaler || holder.Scales && slices.Contains(w.controllers, holder.Manager) {
			o.scaled = true
		} else {
			o.writers = append(o.writers, holder)
		}
	}
	return o
}

// lastWrite has no time for a manager that set nothing but the count, through /scale.
func (o observation) lastWrite(holder ownership.Holder) specWrite {
	if i := slices.IndexFunc(o.writes, func(w specWrite) bool { return w.Holder == holder }); i >= 0 {
		return o.writes[i]
	}
	return specWrite{Holder: holder}
}

func lastWrites(managedFields []byte) (spec, metadata []specWrite) {
	var entries []struct {
		Manager, Subresource string
		Operation            metav1.ManagedFieldsOperationType
		Time                 metav1.Time
		FieldsV1             struct {
			Spec *struct{} `json:"f:spec"`
		}
	}
	_ = json.Unmarshal(managedFields, &entries) // ParseFields reports what is wrong with them.
	for _, e := range entries {
		write := specWrite{ownership.Holder{Manager: e.Manager, Applies: e.Operation == metav1.ManagedFieldsOperationApply}, e.Time.Time}
		switch {
		case e.Subresource != "":
		case e.FieldsV1.Spec != nil:
			spec = append(spec, write)
		default:
			metadata = append(metadata, write)
		}
	}
	return spec, metadata
}

var quotedReplicaSet = regexp.MustCompile(`(?i)replica ?set "([^"]+)"`)

// soleReplicaSet reads the name off the Progressing condition, which saves listing ReplicaSets.
func soleReplicaSet(object *unstructured.Unstructured) string {
	var status struct {
		Replicas, UpdatedReplicas int64
		Conditions                []struct{ Type, Message string }
	}
	encoded, _ := json.Marshal(object.Object["status"]) // It came from JSON.
	if json.Unmarshal(encoded, &status) != nil || status.UpdatedReplicas < status.Replicas {
		return ""
	}
	for _, condition := range status.Conditions {
		if groups := quotedReplicaSet.FindStringSubmatch(condition.Message); condition.Type == "Progressing" && groups != nil {
			return groups[1]
		}
	}
	return ""
}
