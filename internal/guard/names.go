package guard

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What an injection adds to a pod. A later version finds an older one's work by
// these names, so they do not change.
const (
	sidecarName       = "replicaguard"
	initContainerName = "replicaguard-init"
	adminPortName     = "rg-admin"

	tokenVolume   = "replicaguard-token"
	keyVolume     = "replicaguard-key"
	sharedVolume  = "replicaguard-shared"
	policyVolume  = "replicaguard-policy"
	gatewayVolume = "replicaguard-gateway"

	secretsDir     = "/var/run/secrets/replicaguard.io"
	tokenDir       = secretsDir + "/token"
	keyDir         = secretsDir + "/key"
	sharedDir      = secretsDir + "/shared"
	gatewayDir     = secretsDir + "/gateway"
	kubeconfigFile = sharedDir + "/kubeconfig"
	policyDir      = "/etc/replicaguard"
	// binary is the program's path in the image.
	binary = "/replicaguard"

	hostVariable       = "KUBERNETES_SERVICE_HOST"
	portVariable       = "KUBERNETES_SERVICE_PORT"
	kubeconfigVariable = "KUBECONFIG"
	// gatewayVariable holds the HOST:PORT of the gateway that an operator's kubeconfig names.
	gatewayVariable = "REPLICAGUARD_GATEWAY"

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
	guardVolumes = []string{tokenVolume, keyVolume, sharedVolume, policyVolume, gatewayVolume}
	// clientVariables tell a client where the API server is.
	clientVariables = []string{hostVariable, portVariable, kubeconfigVariable}
)

// ServiceAccountDir is where a pod's clients look for its token and the cluster's CA.
const ServiceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// PolicyKey is the key of the policy file in its ConfigMap.
const PolicyKey = "policy.yaml"

// roleName is that of the roles and bindings. No Kubernetes name has a colon, so two workloads never share it.
func (w Workload) roleName() string {
	return "replicaguard:" + w.Namespace + ":" + w.qualifiedName(":")
}

func (w Workload) recordRoleName() string { return w.roleName() + ":record" }

// configMapName is that of the ConfigMap for a file that the user gave: a policy, or a gateway's CA.
func (w Workload) configMapName() string { return w.qualifiedName(".") + "-replicaguard" }

func (w Workload) kubeconfigMapName() string { return w.configMapName() + "-kubeconfig" }

// admissionName is unambiguous, since neither a namespace nor a kind has a dot.
func (w Workload) admissionName() string {
	return strings.Join([]string{"replicaguard", w.Namespace, strings.ToLower(w.Kind), w.Name}, ".")
}

// qualifiedName adds the kind, except for a Deployment, since workloads of different kinds may share a name.
func (w Workload) qualifiedName(separator string) string {
	if w.Kind == "Deployment" {
		return w.Name
	}
	return w.Name + separator + strings.ToLower(w.Kind)
}

// AddedFor returns the workload for which an injection added an object, under the name that it has
// now: Kustomize may have given both a prefix and a suffix since.
func AddedFor(object metav1.Object) (Workload, bool) {
	w, err := ParseWorkload(object.GetAnnotations()[workloadAnnotation])
	if err != nil {
		return w, false
	}
	if object.GetNamespace() == "" && object.GetName() == w.admissionName() {
		return w, true
	}
	w.Namespace = object.GetNamespace()
	if _, rest, isRole := strings.Cut(object.GetName(), "replicaguard:"); isRole {
		w.Namespace, _, _ = strings.Cut(rest, ":")
	}
	for _, name := range []string{w.recordRoleName(), w.roleName(), w.kubeconfigMapName(), w.configMapName()} {
		if prefix, suffix, ok := strings.Cut(object.GetName(), name); ok {
			w.Name = prefix + w.Name + suffix
			return w, true
		}
	}
	return w, false
}
