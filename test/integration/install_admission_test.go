package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"replicaguard.io/replicaguard/internal/guard"
)

// requireAdmission reports whether the cluster can inject at admission. Where it cannot, install must say so.
func (s idleScene) requireAdmission() bool {
	s.Helper()
	if shared(s).HasAdmissionPolicies() {
		return true
	}
	assert.Contains(s, s.exits(1, "install", "operator", "--image", guardImage, "--into", intoPods),
		"give --into template")
	assert.Contains(s, s.install("--image", guardImage), "using --into template, since this server has no Mutating")
	return false
}

// admitted is the pod that the server makes of a Deployment's manifest, for a controller of this kind and name.
func (s idleScene) admitted(manifests, kind, name string) *corev1.Pod {
	s.Helper()
	template := documentOfKind[appsv1.Deployment](s, manifests, "Deployment").Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Name, pod.Labels["pod-template-hash"] = "trial", "hash"
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: "1",
		Controller: new(true)}}
	pod, err := shared(s).Client.CoreV1().Pods(s.namespace).Create(s.Context(), pod,
		metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(s, err)
	return pod
}

// comparablePod drops what may differ between the two ways: the order of mounts, and which token volume the pod uses.
func comparablePod(t testing.TB, pod *corev1.Pod) string {
	t.Helper()
	isToken := func(name string) bool {
		return name == "replicaguard-token" || strings.HasPrefix(name, "kube-api-access-")
	}
	spec := &pod.Spec
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return isToken(v.Name) })
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool {
				return v.Name == guard.OperatorImageVariable || v.Name == "REPLICAGUARD_COPIED"
			})
			slices.SortFunc(c.VolumeMounts,
				func(a, b corev1.VolumeMount) int { return strings.Compare(a.MountPath, b.MountPath) })
			for j, mount := range c.VolumeMounts {
				c.VolumeMounts[j].ReadOnly = mount.ReadOnly || mount.Name == "own"
				if isToken(mount.Name) {
					c.VolumeMounts[j].Name = "token"
				}
			}
		}
	}
	delete(pod.Annotations, "replicaguard.io/admission-revision")
	return asJSON(t, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pod.Annotations}, Spec: *spec})
}

func TestAdmissionDoesToAPodWhatInjectDoesToItsTemplate(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	if !s.requireAdmission() {
		return
	}
	assert.Contains(t, s.install("--image", guardImage, "--audit"), "using --into pods")
	with := func(old, replacement string) string {
		return strings.Replace(operatorManifests("", ""), old, replacement, 1)
	}
	annotated := func(annotation string) string {
		return with("metadata: {labels: {app: operator}}",
			"metadata: {labels: {app: operator}, annotations: {"+annotation+"}}")
	}
	second := func(manifests string) string {
		return strings.Replace(manifests, "        - name: manager\n",
			"        - {name: first, image: other}\n        - name: manager\n", 1)
	}
	injectInto := func(manifests string) commandResult {
		return injectWith(t, manifests, "-f", "-", "-n", s.namespace, "--audit")
	}

	for name, manifests := range map[string]string{
		"plain":           operatorManifests("", ""),
		"no token":        operatorManifests("automountServiceAccountToken: false", ""),
		"own token":       operatorManifests(ownTokenVolume, ownTokenMount),
		"init containers": operatorManifests("initContainers: [{name: setup, image: other}]", ""),
		"root": strings.Replace(operatorManifests("securityContext: {runAsUser: 0}", ""),
			"type: RuntimeDefault", "type: Unconfined", 1),
		"no profile":  with("seccompProfile: {type: RuntimeDefault}", ""),
		"renamed":     with("name: manager", "name: renamed"),
		"annotated":   annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: 'cache'"),
		"near misses": operatorManifests("", `args: ["--peer=db:6444", "--bind=:64440", "--kubeconfig="]`),
		"references": operatorManifests("", `env: [{name: HTTPS_PROXY, value: "$(SQUID_SERVICE_HOST)"}, `+
			`{name: https_proxy, value: "$(HTTPS_PROXY)"}, {name: NO_PROXY, value: "$(KUBERNETES_SERVICE_HOST)"}]`),
		"proxy": operatorManifests("", `env: [{name: A, value: b}, {name: HTTPS_PROXY, value: "http://p:1"}, `+
			`{name: no_proxy, valueFrom: {secretKeyRef: {name: s, key: k}}}]`+"\n          "+
			`envFrom: [{configMapRef: {name: a}}, {secretRef: {name: b}, prefix: KUBERNETES_}, `+
			`{configMapRef: {name: c}, prefix: X}]`),
	} {
		inTemplate := injectInto(manifests)
		require.Zero(t, inTemplate.exit, inTemplate.stderr)
		got := s.admitted(manifests, "ReplicaSet", "operator-hash")
		assert.Contains(t, asJSON(t, got.Spec.InitContainers), `"`+guard.OperatorImageVariable+`","value":"`+clientImage, name)
		assert.JSONEq(t, comparablePod(t, s.admitted(inTemplate.stdout, "ReplicaSet", "operator-hash")),
			comparablePod(t, got), name)
	}

	for name, manifests := range map[string]string{
		"by name": second(operatorManifests("", "")),
		"by annotation": strings.Replace(second(annotated("kubectl.kubernetes.io/default-container: main")),
			"name: manager", "name: main", 1),
	} {
		containers := s.admitted(manifests, "ReplicaSet", "operator-hash").Spec.Containers
		assert.Empty(t, containers[0].Env, name)
		assert.NotEmpty(t, containers[1].Env, name)
	}

	for name, manifests := range map[string]string{
		"variable":      operatorManifests("", "env: [{name: KUBECONFIG, value: /remote}]"),
		"flag":          operatorManifests("", "args: [--master, remote]"),
		"port":          operatorManifests("", "ports: [{containerPort: 9644}]"),
		"port's name":   operatorManifests("", "ports: [{containerPort: 1, name: rg-admin}]"),
		"probe":         operatorManifests("", "livenessProbe: {tcpSocket: {port: 6444}}"),
		"argument":      operatorManifests("", `args: ["--bind=:6444"]`),
		"host network":  operatorManifests("hostNetwork: true", ""),
		"Windows":       operatorManifests("nodeSelector: {kubernetes.io/os: windows}", ""),
		"volume's name": operatorManifests("volumes: [{name: replicaguard-key}]", ""),
		"container":     operatorManifests("initContainers: [{name: replicaguard, image: other}]", ""),
		"secret token":  operatorManifests("volumes: [{name: own, secret: {secretName: s}}]", ownTokenMount),
		"private token": operatorManifests(ownTokenVolume+"\n            defaultMode: 256", ownTokenMount),
		"reference":     operatorManifests("", `env: [{name: A, value: b}, {name: HTTPS_PROXY, value: "$(A):1"}]`),
		"reference to a source": operatorManifests("",
			`env: [{name: NO_PROXY, value: "$(A)"}]`+"\n          envFrom: [{configMapRef: {name: a}}]"),
		"token file": operatorManifests(ownTokenVolume,
			strings.Replace(ownTokenMount, "serviceaccount", "serviceaccount/token", 1)),
	} {
		assert.NotZero(t, injectInto(manifests).exit, name)
		assert.NotContains(t, asJSON(t, s.admitted(manifests, "ReplicaSet", "operator-hash")), "replicaguard-shared",
			name)
	}

	for _, owner := range [][2]string{{"Job", "operator-hash"}, {"ReplicaSet", "operator-web-hash"},
		{"StatefulSet", "operator"}} {
		assert.False(t, guard.HasSidecar(s.admitted(operatorManifests("", ""), owner[0], owner[1]).Spec), owner)
	}
	otherAccount := with("serviceAccountName: operator", "serviceAccountName: default")
	assert.False(t, guard.HasSidecar(s.admitted(otherAccount, "ReplicaSet", "operator-hash").Spec))
}

func TestAMoveMakesNoUnguardedPodAndCarriesTextOverAsData(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	if !s.requireAdmission() {
		return
	}
	const text = "\"}] + [ '\\ %s \n\u202e\U0001F600"
	s.install("--image", guardImage, "--into", intoTemplate, "--view", "live")
	s.editTemplate(`{"name":"REPLICAGUARD_RECORD"`,
		`{"name":"TEXT","value":`+asJSON(t, text)+`},{"name":"REPLICAGUARD_RECORD"`)
	pods, err := shared(t).Client.CoreV1().Pods(s.namespace).Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer pods.Stop()

	s.install("--into", intoPods)
	assert.NotContains(t, tracesIn(t, s.namespace), "a pod template")
	sidecar := s.pod().Spec.InitContainers[0]
	assert.Contains(t, sidecar.Env, corev1.EnvVar{Name: "TEXT", Value: text})
	assert.Contains(t, sidecar.Args, "--view=live")

	s.install("--into", intoTemplate)
	assert.Contains(t, s.install(), "mutatingadmissionpolicy/"+s.admissionName()+" deleted")
	last, made := s.pod().UID, 0
	for event := range pods.ResultChan() {
		pod := event.Object.(*corev1.Pod)
		assert.Empty(t, guard.MissingPart(pod.Spec))
		if event.Type == watch.Added {
			made++
		}
		if pod.UID == last {
			break
		}
	}
	assert.Equal(t, 3, made)
}

func TestThePrintedObjectsMakeAGuardThatInstallKnows(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	printed := runAsAdmin(t, "install", "operator", "-n", s.namespace, "--image", guardImage, "--audit",
		"--policy", savedAs(t, "policy.yaml", routeForAll), "--dry-run", "-o", "yaml")
	require.Zero(t, printed.exit, printed.stderr)
	assert.Empty(t, tracesIn(t, s.namespace))
	assert.NotContains(t, printed.stdout, "uid:")
	kubectlOn(t, printed.stdout, "apply")

	if shared(t).HasAdmissionPolicies() {
		eventually(t, func(collect *assert.CollectT) {
			assert.Contains(collect, rowIn(t, s.namespace).Cause, "came up without the sidecar")
		})
	}
	s.install()
	assert.Regexp(t, "--mode=audit.*--policy=", asJSON(t, s.pod().Spec))
	assert.Contains(t, s.exits(0, "install", "operator", "--dry-run", "-o", "yaml"), "zero: operator")
}

func TestTheTemplateWayRefusesWhereItCannotLast(t *testing.T) {
	t.Parallel()
	const flux = "helm.toolkit.fluxcd.io/name"
	for _, test := range []struct{ label, manifests, cause, withoutPods string }{
		{"olm.owner", operatorManifests("", ""), "reverts any change to the pod template", "deploy/examples/olm"},
		{flux, operatorManifests(ownTokenVolume, ownTokenMount), "would move it back", "replicaguard inject"},
	} {
		s := idleScene{t, idleOperator(t, test.manifests)}
		s.kubectl("label", "deployment", "operator", test.label+"=shop")
		output := s.exits(1, "install", "operator", "--image", guardImage, "--into", intoTemplate)
		assert.Contains(t, output, test.cause)
		assert.Equal(t, shared(t).HasAdmissionPolicies(), strings.Contains(output, "give --into pods"))
		assert.Equal(t, !shared(t).HasAdmissionPolicies(), strings.Contains(output, test.withoutPods))
		assert.Empty(t, tracesIn(t, s.namespace))
	}
}

func TestTheReplicasOfAControlledWorkloadAreEvictedOneAtATime(t *testing.T) {
	t.Parallel()
	s := newIdleScene(t, operatorManifests("", ""))
	if !s.requireAdmission() {
		return
	}
	s.kubectl("label", "deployment", "operator", "olm.owner=shop")
	assert.Contains(t, s.install("--image", guardImage), " evicted")
	require.True(t, guard.HasSidecar(s.pod().Spec))
	s.kubectl("scale", "deployment", "operator", "--replicas=3")
	s.kubectl("rollout", "status", "deployment/operator")
	ready := watchCount(t, deployments, s.namespace, "operator", "status", "readyReplicas")

	assert.Equal(t, 3, strings.Count(s.exits(0, "uninstall", "operator"), " evicted\n"))

	assert.GreaterOrEqual(t, slices.Min(countsOf(t, ready)), int32(2))
	assert.NotContains(t, s.kubectl("get", "pods", "-o", "jsonpath={.items[*].spec}"), "replicaguard")
}

func TestAStatefulSetWithAVolumeClaimIsGuarded(t *testing.T) {
	t.Parallel()
	asStatefulSet := strings.NewReplacer("kind: Deployment", "kind: StatefulSet", "  selector:", `  serviceName: operator
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
  selector:`)
	manifests := operatorManifests("", "volumeMounts: [{name: data, mountPath: /data}]")
	s := idleScene{t, idleOperator(t, asStatefulSet.Replace(manifests))}
	runPods(t, s.namespace)

	s.exits(0, "install", "statefulset/operator", "--image", guardImage, "--wait=false")

	eventually(t, func(collect *assert.CollectT) {
		assert.Contains(collect, s.kubectl("get", "pods", "-o", "jsonpath={.items[*].spec}"), "replicaguard-shared")
	})
}
