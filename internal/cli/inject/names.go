package inject

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	cliworkload "replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
)

// What an injection adds to a pod. A later version finds an older one's work by
// these names, so they do not change.
const (
	sidecarName   = "replicaguard"
	preparerName  = "replicaguard-init"
	adminPortName = "rg-admin"

	tokenVolume   = "replicaguard-token"
	keyVolume     = "replicaguard-key"
	sharedVolume  = "replicaguard-shared"
	policyVolume  = "replicaguard-policy"
	gatewayVolume = "replicaguard-gateway"

	serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
	ownDir            = "/var/run/secrets/replicaguard.io"
	tokenDir          = ownDir + "/token"
	keyDir            = ownDir + "/key"
	sharedDir         = ownDir + "/shared"
	gatewayDir        = ownDir + "/gateway"
	kubeconfigFile    = sharedDir + "/kubeconfig"
	policyDir         = "/etc/replicaguard"
	// binary is the program's path in the image.
	binary = "/replicaguard"

	hostVariable       = "KUBERNETES_SERVICE_HOST"
	portVariable       = "KUBERNETES_SERVICE_PORT"
	kubeconfigVariable = "KUBECONFIG"
	gatewayVariable    = cliworkload.GatewayVariable

	clusterCAConfigMap = "kube-root-ca.crt"
	caKey              = "ca.crt"
	kubeconfigKey      = "kubeconfig"

	policyFlag       = "--policy"
	modeFlag         = "--mode"
	viewFlag         = "--view"
	namespaceFlag    = "--namespace"
	listenFlag       = "--listen"
	adminListenFlag  = "--admin-listen"
	tokenFileFlag    = "--client-token-file"
	shutdownWaitFlag = "--shutdown-wait"

	auditArg           = modeFlag + "=audit"
	policyArg          = policyFlag + "=" + policyDir + "/" + PolicyKey
	certDirArg         = "--cert-dir=" + keyDir
	writeAccountArg    = "--write-service-account=" + sharedDir
	writeKubeconfigArg = "--write-kubeconfig=" + kubeconfigFile

	defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
	// evictableAnnotation lists the volumes that Cluster Autoscaler may lose with a node.
	evictableAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	// addedAnnotation holds the key of an annotation that the pod did not have before.
	addedAnnotation     = "replicaguard.io/added-annotation"
	partOfLabel, partOf = "app.kubernetes.io/part-of", "replicaguard"
	// workloadAnnotation ties an RBAC object or a ConfigMap to its workload.
	workloadAnnotation = "replicaguard.io/injected-for"
)

var (
	ownVolumes = []string{tokenVolume, keyVolume, sharedVolume, policyVolume, gatewayVolume}
	// clientVariables tell a client where the API server is.
	clientVariables = []string{hostVariable, portVariable, kubeconfigVariable}
)

// PolicyKey is where the policy's ConfigMap has it.
const PolicyKey = "policy.yaml"

// AddedSelector matches every object that an injection adds.
const AddedSelector = partOfLabel + "=" + partOf

// RoleName is that of the roles and bindings. No Kubernetes name has a colon, so two workloads never share it.
func RoleName(w guard.Workload) string {
	name := "replicaguard:" + w.Namespace + ":" + w.Name
	if w.Kind != "Deployment" {
		name += ":" + strings.ToLower(w.Kind)
	}
	return name
}

// RecordRoleName is that of the Role and the binding for the record.
func RecordRoleName(w guard.Workload) string { return RoleName(w) + ":record" }

func configMapName(w guard.Workload) string {
	if w.Kind != "Deployment" {
		return w.Name + "." + strings.ToLower(w.Kind) + "-replicaguard"
	}
	return w.Name + "-replicaguard"
}

func kubeconfigMapName(w guard.Workload) string { return configMapName(w) + "-kubeconfig" }

// AddedFor returns the workload for which an injection added an object, under the name that it has
// now: Kustomize may have given both a prefix and a suffix since.
func AddedFor(object metav1.Object) (guard.Workload, bool) {
	w, err := guard.ParseWorkload(object.GetAnnotations()[workloadAnnotation])
	if err != nil {
		return w, false
	}
	if object.GetNamespace() == "" && object.GetName() == admissionName(w) {
		return w, true
	}
	w.Namespace = object.GetNamespace()
	if _, rest, isRole := strings.Cut(object.GetName(), "replicaguard:"); isRole {
		w.Namespace, _, _ = strings.Cut(rest, ":")
	}
	for _, name := range []string{RecordRoleName(w), RoleName(w), kubeconfigMapName(w), configMapName(w)} {
		if prefix, suffix, ok := strings.Cut(object.GetName(), name); ok {
			w.Name = prefix + w.Name + suffix
			return w, true
		}
	}
	return w, false
}
