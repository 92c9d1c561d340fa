package guards

import (
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Tool is a program that writes objects from a source of its own.
type Tool string

// The tools.
const (
	Helm   Tool = "Helm"
	Flux   Tool = "Flux"
	ArgoCD Tool = "Argo CD"
	OLM    Tool = "OLM"
)

// Deployer is a tool, and the thing in it that an object comes from.
type Deployer struct {
	Tool Tool `json:"tool"`
	// Kind is the tool's own word, such as release, HelmRelease or Application.
	Kind string `json:"kind"`
	// Namespace and Name are empty where the object does not say.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}

func (d Deployer) String() string {
	return strings.TrimSpace(string(d.Tool) + " " + d.Kind + " " + strings.TrimPrefix(d.Namespace+"/"+d.Name, "/"))
}

// DeployerOf returns nil for an object with no tool's mark. Helm comes last, since Flux and OLM run it.
func DeployerOf(object metav1.Object) *Deployer {
	labels, annotations := object.GetLabels(), object.GetAnnotations()
	olmKind := cmp.Or(labels["olm.owner.kind"], "ClusterServiceVersion")
	const fluxHelm, fluxKustomize = "helm.toolkit.fluxcd.io/", "kustomize.toolkit.fluxcd.io/"
	for _, d := range []Deployer{
		{OLM, olmKind, labels["olm.owner.namespace"], labels["olm.owner"]},
		{OLM, "ClusterExtension", "", labels["olm.operatorframework.io/owner-name"]},
		{Flux, "HelmRelease", labels[fluxHelm+"namespace"], labels[fluxHelm+"name"]},
		{Flux, "Kustomization", labels[fluxKustomize+"namespace"], labels[fluxKustomize+"name"]},
		application(object),
		{Helm, "release", annotations["meta.helm.sh/release-namespace"], annotations["meta.helm.sh/release-name"]},
	} {
		if d.Name != "" {
			return &d
		}
	}
	return nil
}

// DeployerByManager returns the tool that writes under a field manager, without a name.
// It is nil for any other manager.
func DeployerByManager(manager string) *Deployer {
	switch {
	case manager == "argocd-controller", manager == "argocd-application-controller":
		return &Deployer{Tool: ArgoCD, Kind: "Application"}
	case manager == "kustomize-controller":
		return &Deployer{Tool: Flux, Kind: "Kustomization"}
	case manager == "helm-controller":
		return &Deployer{Tool: Flux, Kind: "HelmRelease"}
	case manager == "helm", manager == "helm.exe", strings.HasPrefix(manager, "terraform-provider-helm"):
		return &Deployer{Tool: Helm, Kind: "release"}
	}
	return nil
}

// application has no name unless Argo CD tracks the object.
func application(object metav1.Object) Deployer {
	labels := object.GetLabels()
	instance := cmp.Or(trackedBy(object), labels["argocd.argoproj.io/instance"])
	if slices.ContainsFunc(object.GetManagedFields(), isArgoCD) {
		// Before Argo CD 3 this label was its default mark, and every chart sets it too.
		instance = cmp.Or(instance, labels["app.kubernetes.io/instance"])
	}
	// An Application outside Argo CD's own namespace is written NAMESPACE_NAME.
	if namespace, name, found := strings.Cut(instance, "_"); found {
		return Deployer{ArgoCD, "Application", namespace, name}
	}
	return Deployer{ArgoCD, "Application", "", instance}
}

func isArgoCD(entry metav1.ManagedFieldsEntry) bool {
	d := DeployerByManager(entry.Manager)
	return d != nil && d.Tool == ArgoCD
}

// trackedBy reads APPLICATION:GROUP/KIND:NAMESPACE/NAME. Like Argo CD, it ignores a copy from another object.
func trackedBy(object metav1.Object) string {
	id := object.GetAnnotations()["argocd.argoproj.io/tracking-id"]
	if !strings.HasSuffix(id, object.GetNamespace()+"/"+object.GetName()) {
		return ""
	}
	instance, _, _ := strings.Cut(id, ":")
	return instance
}
