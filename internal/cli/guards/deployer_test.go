package guards

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func TestDeployerOf(t *testing.T) {
	const (
		helm     = `annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: ops}`
		instance = `labels: {app.kubernetes.io/instance: shop}`
		none     = "<nil>"
	)
	for name, test := range map[string]struct{ metadata, want string }{
		"no mark":                     {``, none},
		"Helm":                        {helm, "Helm release ops/shop"},
		"the output of helm template": {`labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: shop}`, none},
		"Flux running Helm":           {helm + `, labels: {helm.toolkit.fluxcd.io/name: shop, helm.toolkit.fluxcd.io/namespace: flux}`, "Flux HelmRelease flux/shop"},
		"a Flux Kustomization":        {`labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}`, "Flux Kustomization flux/apps"},
		"OLM v0":                      {`labels: {olm.owner: shop.v1.2.0, olm.owner.kind: ClusterServiceVersion, olm.owner.namespace: ops}`, "OLM ClusterServiceVersion ops/shop.v1.2.0"},
		"another owner in OLM v0":     {`labels: {olm.owner: global, olm.owner.kind: OperatorGroup, olm.owner.namespace: ops}`, "OLM OperatorGroup ops/global"},
		"OLM v1 running Helm":         {helm + `, labels: {olm.operatorframework.io/owner-name: shop}`, "OLM ClusterExtension shop"},

		"Argo CD's annotation":            {`annotations: {argocd.argoproj.io/tracking-id: "shop:apps/Deployment:ops/operator"}`, "Argo CD Application shop"},
		"an Application in any namespace": {`annotations: {argocd.argoproj.io/tracking-id: "team_shop:apps/Deployment:ops/operator"}`, "Argo CD Application team/shop"},
		"an annotation that was copied":   {`annotations: {argocd.argoproj.io/tracking-id: "shop:example.com/Shop:ops/main"}`, none},
		"Argo CD's default label":         {instance + `, managedFields: [{manager: argocd-controller}]`, "Argo CD Application shop"},
		"Argo CD's usual custom label":    {`labels: {argocd.argoproj.io/instance: shop, app.kubernetes.io/instance: release}`, "Argo CD Application shop"},
		"a namesake of Argo CD":           {instance + `, managedFields: [{manager: argocd-operator}]`, none},
	} {
		var object metav1.ObjectMeta
		require.NoError(t, yaml.UnmarshalStrict([]byte("{namespace: ops, name: operator, "+test.metadata+"}"), &object), name)
		assert.Equal(t, test.want, fmt.Sprint(DeployerOf(&object)), name)
	}
}

func TestByManager(t *testing.T) {
	for manager, want := range map[string]string{
		"argocd-controller":                  "Argo CD Application",
		"kustomize-controller":               "Flux Kustomization",
		"helm-controller":                    "Flux HelmRelease",
		"helm":                               "Helm release",
		"terraform-provider-helm_v2.17.0_x5": "Helm release",
		"helm-operator":                      "<nil>",
	} {
		assert.Equal(t, want, fmt.Sprint(DeployerByManager(manager)), manager)
	}
}
