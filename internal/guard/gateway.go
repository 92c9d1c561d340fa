package guard

import (
	"cmp"
	"net"

	corev1 "k8s.io/api/core/v1"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"k8s.io/client-go/util/cert"

	"replicaguard.io/replicaguard/internal/manifest"
)

// addGateway points the pod template at a gateway.
func (t *Template) addGateway(s Settings) error {
	ca := cmp.Or(s.GatewayCAConfigMap, DefaultGatewayCAConfigMap)
	if ca != t.Workload.configMapName() {
		t.Note("the pod starts once its namespace has the ConfigMap %s with the gateway's CA as ca.crt; "+
			"--gateway-ca-file adds one", ca)
	}
	files := serviceAccountVolume(gatewayVolume, ca)
	variables := serverVariables(s.gatewayAddress())
	mount := readOnly(gatewayVolume, ServiceAccountDir)
	if s.Via == ViaKubeconfig {
		files.Projected.Sources = append(files.Projected.Sources, corev1.VolumeProjection{
			ConfigMap: configMapFile(t.Workload.kubeconfigMapName(), kubeconfigKey),
		})
		// No client reads the second variable.
		// It restarts the pod when the address changes, and shows where the pod points.
		variables = []corev1.EnvVar{
			{Name: kubeconfigVariable, Value: gatewayDir + "/" + kubeconfigKey},
			{Name: gatewayVariable, Value: net.JoinHostPort(s.gatewayAddress())},
		}
		mount.MountPath = gatewayDir
	}
	if err := t.redirect(s.Container, variables, []corev1.VolumeMount{mount}); err != nil {
		return err
	}
	return t.Add(t.specPath("volumes", manifest.Append), files)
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

// gatewayKubeconfig holds no credential: it names the files that the kubelet keeps current. With an empty namespace,
// clients fall back to the pod's own.
func gatewayKubeconfig(s Settings, namespace string) (string, error) {
	const name = "replicaguard"
	kubeconfig, err := manifest.Marshal(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{
			Server:               "https://" + net.JoinHostPort(s.gatewayAddress()),
			CertificateAuthority: gatewayDir + "/" + caKey,
		}}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{
			TokenFile: gatewayDir + "/token",
		}}},
		Contexts: []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{
			Cluster: name, AuthInfo: name, Namespace: namespace,
		}}},
	})
	return string(kubeconfig), err
}
