package inject

import (
	"cmp"
	"net"

	corev1 "k8s.io/api/core/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/client-go/util/cert"

	"replicaguard.io/replicaguard/internal/cli/manifest"
)

// addGateway points the pod template at a gateway.
func (j *job) addGateway() error {
	w, s := j.workload, j.settings
	ca := cmp.Or(s.GatewayCAConfigMap, DefaultGatewayCAConfigMap)
	if ca != w.configMapName() {
		j.note("the pod starts once its namespace has the ConfigMap %s with the gateway's CA as ca.crt; "+
			"--gateway-ca-file adds one", ca)
	}
	files := serviceAccountVolume(gatewayVolume, ca)
	variables := serverVariables(s.gatewayAddress())
	mount := readOnly(gatewayVolume, serviceAccountDir)
	if s.Via == ViaKubeconfig {
		files.Projected.Sources = append(files.Projected.Sources, corev1.VolumeProjection{
			ConfigMap: configMapFile(kubeconfigMapName(w.in("")), kubeconfigKey),
		})
		// No client reads the second. It restarts the pod when the address changes, and shows where the pod points.
		variables = []corev1.EnvVar{
			{Name: kubeconfigVariable, Value: gatewayDir + "/" + kubeconfigKey},
			{Name: gatewayVariable, Value: net.JoinHostPort(s.gatewayAddress())},
		}
		mount.MountPath = gatewayDir
	}
	if err := w.redirect(s.Container, variables, []corev1.VolumeMount{mount}); err != nil {
		return err
	}
	return w.Add(w.spec("volumes", manifest.Append), files)
}

// certificatesIn returns only the certificates of a PEM file, which may hold a key too.
func certificatesIn(file []byte) (string, error) {
	certs, err := cert.ParseCertsPEM(file)
	if err != nil {
		return "", err
	}
	bundle, err := cert.EncodeCertificates(certs...)
	return string(bundle), err
}

// gatewayKubeconfig holds no credential: it names the files that the kubelet keeps current.
func (j *job) gatewayKubeconfig() (configMap, error) {
	const name = "replicaguard"
	// Where it is unknown, clients fall back to the pod's own namespace.
	namespace, _ := j.homeNamespace()
	text, err := manifest.Marshal(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{
			Server:               "https://" + net.JoinHostPort(j.settings.gatewayAddress()),
			CertificateAuthority: gatewayDir + "/" + caKey,
		}}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{
			TokenFile: gatewayDir + "/token",
		}}},
		Contexts: []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{
			Cluster: name, AuthInfo: name, Namespace: namespace,
		}}},
	})
	return j.configMap(kubeconfigMapName(j.workload.in("")), map[string]string{kubeconfigKey: string(text)}), err
}
