package guard

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The kinds that add a sidecar to pods as they are created.
const (
	AdmissionPolicyKind  = "MutatingAdmissionPolicy"
	AdmissionBindingKind = "MutatingAdmissionPolicyBinding"
)

// revisionAnnotation is on an admission policy and on each pod that it has edited. It changes when the edit does.
const revisionAnnotation = "replicaguard.io/admission-revision"

// RevisionOf returns that annotation of an admission policy or a pod. It is empty for a pod that no policy has edited.
func RevisionOf(object metav1.Object) string { return object.GetAnnotations()[revisionAnnotation] }

// AdmissionObjects returns the policy that adds the sidecar to the workload's pods, and its binding, at the server's
// version of those kinds. They state every default, so that they read back the same.
func (t *Template) AdmissionObjects(s Settings, version string) (Objects, error) {
	id := t.Workload
	patches, err := s.podPatches(t.recordVariables())
	if err != nil {
		return nil, err
	}
	variables := s.podVariables()
	edit, err := json.Marshal([]any{variables, patches})
	if err != nil {
		return nil, err
	}
	hash := sha256.Sum256(edit)
	revision := fmt.Sprintf("%x", hash[:8])
	patches = append(patches, addPatch(annotationPath(revisionAnnotation), revision))
	mutation := "variables.refused ? [] :\n" + joinCEL(patches, " +\n")

	apiVersion := admissionv1.GroupName + "/" + version
	policy := t.newObject(apiVersion, AdmissionPolicyKind, "", id.admissionName())
	policy.Annotations[revisionAnnotation] = revision
	policy.Spec = &AdmissionSpec{}
	policy.Spec.MutatingAdmissionPolicySpec = admissionv1.MutatingAdmissionPolicySpec{
		MatchConstraints: podCreatesIn(id.Namespace),
		MatchConditions: []admissionv1.MatchCondition{
			{Name: "service-account", Expression: accountCondition(t.ServiceAccount())},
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
	binding := t.newObject(apiVersion, AdmissionBindingKind, "", policy.Name)
	binding.Spec = &AdmissionSpec{PolicyName: policy.Name}
	return Objects{policy, binding}, nil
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

// MatchesAccount reports whether an admission policy still matches the service account of a pod.
func (spec *AdmissionSpec) MatchesAccount(pod corev1.PodSpec) bool {
	want := accountCondition(cmp.Or(pod.ServiceAccountName, "default"))
	return slices.ContainsFunc(spec.MatchConditions, func(c admissionv1.MatchCondition) bool {
		return c.Expression == want
	})
}

func accountCondition(name string) string {
	return string(celf(`object.spec.?serviceAccountName.orValue("default") == %s`, name))
}

// controlledBy goes by the pod's controller, since hook Jobs and other Deployments often share the operator's labels.
func controlledBy(w Workload) cel {
	kind, name := w.Kind, literal(w.Name)
	if w.Kind == "Deployment" {
		kind = "ReplicaSet"
		name = celf(`%s + object.metadata.?labels[?%s].orValue("")`, w.Name+"-", appsv1.DefaultDeploymentUniqueLabelKey)
	}
	return celf(`object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && `+
		`owner.apiVersion == "apps/v1" && owner.kind == %s && owner.name == %s)`, kind, name)
}
