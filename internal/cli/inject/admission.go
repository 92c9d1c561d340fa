package inject

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/guard"
)

// The kinds that add a sidecar to pods as they are created.
const (
	AdmissionPolicyKind  = "MutatingAdmissionPolicy"
	AdmissionBindingKind = "MutatingAdmissionPolicyBinding"
)

// RevisionAnnotation is on an admission policy and on each pod that it has edited. It changes when the edit does.
const RevisionAnnotation = "replicaguard.io/admission-revision"

type admissionPolicy struct {
	header
	Spec admissionv1.MutatingAdmissionPolicySpec `json:"spec"`
}

type admissionBinding struct {
	header
	Spec admissionv1.MutatingAdmissionPolicyBindingSpec `json:"spec"`
}

// admissionName is unambiguous, since neither a namespace nor a kind has a dot.
func admissionName(w guard.Workload) string {
	return strings.Join([]string{"replicaguard", w.Namespace, strings.ToLower(w.Kind), w.Name}, ".")
}

// admissionObjects returns the policy and its binding. They state every default, so that they read back the same.
func (j *job) admissionObjects() ([]any, error) {
	w := j.workload
	id := w.in(w.Metadata.Namespace)
	patches, err := j.settings.podPatches(w.recordVariables())
	if err != nil {
		return nil, err
	}
	variables := j.settings.podVariables()
	edit, err := json.Marshal([]any{variables, patches})
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256(edit)
	revision := fmt.Sprintf("%x", hash[:8])
	patches = append(patches, addPatch(annotationPath(RevisionAnnotation), revision))
	mutation := "variables.refused ? [] :\n" + joinCEL(patches, " +\n")

	version, name := admissionv1.GroupName+"/"+j.options.AdmissionVersion, admissionName(id)
	policy := admissionPolicy{header: w.header(version, AdmissionPolicyKind, "", name)}
	policy.Metadata.Annotations[RevisionAnnotation] = revision
	policy.Spec = admissionv1.MutatingAdmissionPolicySpec{
		MatchConstraints: podCreatesIn(id.Namespace),
		MatchConditions: []admissionv1.MatchCondition{
			{Name: "service-account", Expression: AccountCondition(w.serviceAccount())},
			{Name: "controller", Expression: string(controlledBy(id))},
		},
		Variables: variables,
		// One mutation: of several, one that fails is skipped, which could redirect an operator that has no sidecar.
		Mutations: []admissionv1.Mutation{{
			PatchType: admissionv1.PatchTypeJSONPatch,
			JSONPatch: &admissionv1.JSONPatch{Expression: string(mutation)},
		}},
		// A stopgap must not keep the operator from starting.
		FailurePolicy:      new(admissionv1.Ignore),
		ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
	}
	binding := admissionBinding{header: w.header(version, AdmissionBindingKind, "", name)}
	binding.Spec.PolicyName = name
	return []any{policy, binding}, nil
}

func podCreatesIn(namespace string) *admissionv1.MatchResources {
	rule := admissionv1.NamedRuleWithOperations{}
	rule.Operations = []admissionv1.OperationType{admissionv1.Create}
	rule.Rule = admissionv1.Rule{
		APIGroups: []string{corev1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"pods"},
		Scope: new(admissionv1.NamespacedScope),
	}
	return &admissionv1.MatchResources{
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
		ObjectSelector:    &metav1.LabelSelector{},
		ResourceRules:     []admissionv1.NamedRuleWithOperations{rule},
		MatchPolicy:       new(admissionv1.Equivalent),
	}
}

// AccountCondition is how an admission policy matches the pods of a service account.
func AccountCondition(name string) string {
	return string(celf(`object.spec.?serviceAccountName.orValue("default") == %s`, name))
}

// controlledBy goes by the pod's controller, since hook Jobs and other Deployments often share the operator's labels.
func controlledBy(w guard.Workload) cel {
	kind, name := w.Kind, literal(w.Name)
	if w.Kind == "Deployment" {
		kind = "ReplicaSet"
		name = celf(`%s + object.metadata.?labels[?%s].orValue("")`, w.Name+"-", appsv1.DefaultDeploymentUniqueLabelKey)
	}
	return celf(`object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && `+
		`owner.apiVersion == "apps/v1" && owner.kind == %s && owner.name == %s)`, kind, name)
}
