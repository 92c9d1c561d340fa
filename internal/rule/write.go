package rule

import (
	"encoding/json"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// ErrMayNotRead stands for a read that the server refused with 403.
var ErrMayNotRead = errors.New("the caller may not read the object")

// Write is a request that a route matches.
type Write struct {
	// Caller is NAMESPACE/NAME, or empty if it is no service account. Manager is its name in managedFields.
	Caller, Manager string
	Route           policy.Route
	DryRun          bool

	Resource  rewrite.Resource
	Namespace string
	// Name is empty in a create until its body is known.
	Name     string
	IsCreate bool
	// IsStatusWrite says that it goes to the status subresource.
	IsStatusWrite bool
	// ReplicasPath leads to the workload's count, where NeedsPath says so and the resource has one.
	ReplicasPath []string
	// Claim is nil if no autoscaler owns the count.
	Claim *ownership.Claim

	// MayClaim says, of a create whose name is not known yet, that an autoscaler may target it.
	MayClaim bool
	// CountAtDelete is the count that the object had when the caller deleted it a short while ago, or 0.
	CountAtDelete int64
	// Image is the operator's, if the guard knows it.
	Image string
	// IsShown says that the guard has seen that the caller is shown its own count of the object.
	IsShown bool
	// MayStoreShown says that the write may store the count that the caller was shown, since the autoscaler has gone
	// for good: no stop of the view is waiting or has failed.
	MayStoreShown bool
	// SharesAnnotation says that some route of the policy has a keep rule with managers for the object.
	SharesAnnotation bool
	// AnnotationRefused says that the server has refused the write with the annotation in it,
	// and StartRefused that it has refused to create the object at the count that it had.
	AnnotationRefused, StartRefused bool

	// Body is nil if it was not read, and then BodyErr may say why.
	Body    *rewrite.Write
	BodyErr error
}

// Mode is the route's, unless the autoscaler has a valid annotation.
func (w *Write) Mode() policy.Mode {
	mode, _ := w.annotatedMode()
	return w.Route.ModeUnder(mode)
}

func (w *Write) annotatedMode() (policy.Mode, error) {
	if w.Claim == nil || w.Claim.Autoscaler.Mode == "" {
		return "", nil
	}
	return policy.ParseMode(w.Claim.Autoscaler.Mode)
}

// Enforced reports whether the write may be changed, or refused.
func (w *Write) Enforced() bool { return w.Mode() == policy.Enforce }

// CountPath leads to the count in the body. It is nil if there is neither a claim nor a ReplicasPath.
func (w *Write) CountPath() []string {
	switch {
	case w.Claim == nil && w.ReplicasPath == nil:
		return nil
	case w.Resource.Scale:
		return []string{"spec", "replicas"}
	case w.Claim == nil:
		return w.ReplicasPath
	}
	return w.Claim.Path
}

// NeedsPath reports whether the route has a rule that must know where the count is, autoscaled or not.
func (w *Write) NeedsPath() bool {
	// Asking for the path of a custom resource takes a call, and a permission.
	mayCoverCount := func(rule policy.Keep) bool { return overlaps(rule.Paths, []string{"spec"}) }
	return w.Namespace != "" && (w.views() || slices.ContainsFunc(w.keeps(), mayCoverCount))
}

// MayAnnotate reports whether a rule may keep the annotation on objects like this one.
func (w *Write) MayAnnotate() bool { return w.views() || w.storesDigests() || w.SharesAnnotation }

func (w *Write) views() bool { return w.Route.Views(w.Resource.GroupResource()) }

// storesDigests is false for a Secret, since a digest of its values could be guessed.
func (w *Write) storesDigests() bool {
	return w.Resource.GroupResource() != schema.GroupResource{Resource: "secrets"} && namesManagers(w.keeps())
}

// StatesAll is false for a patch, which states only what it is to change.
func (w *Write) StatesAll() bool {
	return w.is(rewrite.Put) || w.is(rewrite.Create) || w.is(rewrite.Apply)
}

func (w *Write) is(kind rewrite.Kind) bool { return w.Body != nil && w.Body.Kind() == kind }

func (w *Write) keeps() []policy.Keep { return w.Route.Keeps(w.Resource.GroupResource(), w.Name) }

// countKeeps returns the keep rules that cover the count.
func (w *Write) countKeeps() []policy.Keep {
	if w.ReplicasPath == nil {
		return nil
	}
	return slices.DeleteFunc(w.keeps(), func(rule policy.Keep) bool { return !covers(rule.Paths, w.ReplicasPath) })
}

func namesManagers(rules []policy.Keep) bool {
	return slices.ContainsFunc(rules, func(rule policy.Keep) bool {
		return len(rule.Managers) > 0 && len(rule.Paths) > 0
	})
}

// EntryKey names the caller and the object for the annotation.
func (w *Write) EntryKey() asked.EntryKey {
	return asked.EntryKey{Caller: w.Caller, Resource: w.Resource.GroupResource(), Namespace: w.Namespace, Name: w.Name}
}

// MayShow reports whether the caller may be shown its own count of the object, now or after this write.
// The view reads the object only then, so that other callers pay no extra call.
func (w *Write) MayShow() bool {
	if w.ReplicasPath == nil || !w.Enforced() || !w.views() {
		return false
	}
	return w.Claim != nil || w.IsShown || w.Route.View == policy.ViewAsked
}

// WritesBack reports whether a writeBack rule applies to a workload with these owners. The view is then off:
// a write-back is triggered by a corrected write, and the view would make those rare.
func (w *Write) WritesBack(owners []schema.GroupKind) bool {
	return slices.ContainsFunc(w.Route.WriteBacks(w.Name), func(rule policy.WriteBack) bool {
		return slices.Contains(owners, rule.Owner)
	})
}

// OwnersOf returns the kinds in an object's ownerReferences.
func OwnersOf(object *rewrite.Object) (owners []schema.GroupKind) {
	var references []metav1.TypeMeta
	_ = json.Unmarshal(object.Value("metadata", "ownerReferences"), &references) // absent means none
	for _, reference := range references {
		owners = append(owners, reference.GroupVersionKind().GroupKind())
	}
	return owners
}

// URLPath returns the API path of an object of the written resource, or of its scale.
func (w *Write) URLPath(read Read) string {
	ref := kube.Ref{GroupVersionResource: w.Resource.GroupVersionResource, Namespace: w.Namespace, Name: read.Name}
	if read.Scale {
		return ref.Path() + "/scale"
	}
	return ref.Path()
}

// Read names an object of the written resource, or its scale, in the write's namespace.
type Read struct {
	Name  string
	Scale bool
}

// Live names what the write is for.
func (w *Write) Live() Read { return Read{Name: w.Name, Scale: w.Resource.Scale} }

// Workload is Live, but for a write to a scale it names the object that has that scale.
func (w *Write) Workload() Read { return Read{Name: w.Name} }

// Found is the answer to a Read. It is zero if there is no such object.
type Found struct {
	Object    *rewrite.Object
	Forbidden bool
}

// Reads holds the answer to each Read that Needs named.
type Reads map[Read]Found

// Object names the written object in a finding, with no UID.
func (w *Write) Object() finding.Object {
	object := finding.Object{
		Group: w.Resource.Group, Version: w.Resource.Version, Resource: w.Resource.Resource,
		Namespace: w.Namespace, Name: w.Name,
	}
	if w.Claim != nil {
		object.Kind = w.Claim.Kind
	}
	return object
}

// newDecision returns the decision for the write before any rule has run.
func (w *Write) newDecision() finding.Decision {
	d := finding.Decision{
		Caller: w.Caller, Object: w.Object(), Scale: w.Resource.Scale, Audit: !w.Enforced(), DryRun: w.DryRun,
		Viewed: w.MayShow() && (w.IsShown || w.Route.View == policy.ViewAsked),
	}
	if w.Body != nil {
		d.Write = string(w.Body.Kind())
	}
	if w.Claim != nil {
		d.Autoscaler = Describe(w.Claim.Autoscaler)
		if !w.IsCreate {
			d.Outcome = finding.Unguarded
		}
		for _, rival := range w.Claim.Rivals {
			d.Rivals = append(d.Rivals, Describe(rival).String())
		}
	}
	return d
}

// Describe returns what a finding says of an autoscaler.
func Describe(a ownership.Autoscaler) finding.Autoscaler {
	return finding.Autoscaler{Kind: a.Kind, Name: a.Name, Mode: a.Mode, LastScale: a.LastScale}
}
