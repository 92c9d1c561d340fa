package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/evidence"
)

// subject is an object whose writer is sought.
type subject struct {
	// Key has no Caller.
	evidence.Key
	kind string
	origin
	// manager is the writer's field manager.
	manager string
}

func (w *Workload) subject() subject {
	key := evidence.Key{Namespace: w.Namespace, Group: w.Group, Resource: w.resource, Name: w.Name}
	return subject{key, w.Kind, w.last.origin, w.culprit.Manager}
}

func (f *FieldFight) subject() subject {
	key := evidence.Key{Namespace: f.Namespace, Group: f.Group, Resource: f.Resource, Name: f.Name}
	return subject{key, f.Kind, f.origin, f.Operator}
}

func (s subject) resource() schema.GroupResource {
	return schema.GroupResource{Group: s.Group, Resource: s.Resource}
}

func (s subject) compare(other subject) int {
	return cmp.Or(cmp.Compare(s.Namespace, other.Namespace), cmp.Compare(s.kind, other.kind),
		cmp.Compare(s.Name, other.Name), cmp.Compare(s.Group, other.Group))
}

func (s subject) title() string { return strings.ToLower(s.kind) + "/" + s.Name }

func (s subject) place() string { return strings.TrimSuffix(s.title()+" in "+s.Namespace, " in ") }

// origin is what an object's metadata says of where it comes from.
type origin struct {
	// owner is KIND/NAME.
	owner     string
	ownerKind schema.GroupKind
	// managedBy is the label app.kubernetes.io/managed-by.
	managedBy  string
	deployedBy *guards.Deployer
}

func originOf(object metav1.Object) origin {
	o := origin{managedBy: object.GetLabels()["app.kubernetes.io/managed-by"], deployedBy: guards.DeployerOf(object)}
	for _, owner := range object.GetOwnerReferences() {
		if o.owner == "" || owner.Controller != nil && *owner.Controller {
			o.owner = owner.Kind + "/" + owner.Name
			o.ownerKind = schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
		}
	}
	return o
}

func (w *Workload) needsFix() bool { return w.State == Fight || w.State == Suspect }

func (w *Workload) needsOperator() bool { return w.needsFix() && w.toolFix() == "" }

// attribute names the operator and the guard of each workload and field. It makes one list of each
// resource. What it may not read becomes a note, since a scan is complete without it.
func (s *scanner) attribute(ctx context.Context) {
	var workloads []*Workload
	var subjects []subject
	for _, w := range s.result.Workloads {
		if w.State != Unknown {
			workloads, subjects = append(workloads, w), append(subjects, w.subject())
		}
	}
	for _, f := range s.result.Fields {
		subjects = append(subjects, f.subject())
	}
	if len(subjects) == 0 {
		return
	}
	found := s.findGuards(ctx)
	seeksOperator := len(s.result.Fields) > 0 || slices.ContainsFunc(workloads, (*Workload).needsOperator)
	if !seeksOperator && len(found) == 0 {
		return
	}
	inv := s.readInventory(ctx, subjects)
	if seeksOperator && inv.rbacErr != nil {
		s.note("left out RBAC in the search for operators: %v", inv.rbacErr)
	}
	if seeksOperator && inv.listErr != nil {
		s.note("left out some workloads in the search for operators: %v", inv.listErr)
	}
	guarded := s.askGuards(ctx, found, inv, subjects)
	for _, w := range workloads {
		w.attribute(inv, guarded)
	}
	for i := range s.result.Fields {
		s.result.Fields[i].attribute(inv, guarded)
	}
}

func (w *Workload) attribute(inv *inventory, guarded guardedOperators) {
	subject, wanted := w.subject(), w.needsOperator()
	var operator *Operator
	var candidates []Operator
	if wanted || len(guarded) > 0 && inv.complete() {
		operator, candidates = inv.operatorOf(subject)
	}
	// A guess is enough to spare a second install, but not to call a calm workload guarded.
	if operator != nil && operator.Guess && !wanted {
		operator = nil
	}
	g := guarded.serving(operator)
	// A guard that saw writes to the workload may be that of another writer, so it does not count for a known operator.
	if g == nil && (operator == nil || !wanted) {
		g = guarded.writing(subject.Key)
	}
	if g != nil {
		w.Guard = g.rowFor(subject.Key)
		if wanted && g.hasEnded(w, operator != nil) {
			w.State = Calm
			w.Evidence = fmt.Sprintf("the %s guards it now; before that, %s", g.Guard, w.Evidence)
		}
	}
	if w.needsOperator() {
		w.OperatorWorkload, w.Candidates = operator, candidates
	}
}

func (f *FieldFight) attribute(inv *inventory, guarded guardedOperators) {
	if f.toolFix() != "" {
		return
	}
	f.OperatorWorkload, f.Candidates = inv.operatorOf(f.subject())
	if g := guarded.serving(f.OperatorWorkload); g != nil {
		f.Guard = &g.Row
	}
}
