package inject

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRefusalsNameTheCauseAndTheCure(t *testing.T) {
	inSpec := func(field string) string { return sample(t, "      volumes: []\n", "      "+field+"\n") }
	two := sample(t) + strings.ReplaceAll(sample(t), "shop", "bank")
	for _, test := range []struct {
		want    string
		input   string
		options Options
	}{
		{"--workload:\n  \"ops/Deployment/shop\"\n  \"ops/Deployment/bank\"", two, Options{}},
		{`no workload matches "nope"`, sample(t), Options{Workload: "nope"}},
		{"install NAME --into pods", "kind: ClusterServiceVersion\n", Options{}},
		{"--policy is empty", sample(t), Options{Named: []string{"policy"}}},
		{"has no Deployment", "# nothing\n", Options{}},
		{"--container:\n  \"manager\"\n  \"proxy\"", sample(t, "      volumes: []\n", "        - name: proxy\n"), Options{}},
		{`no container "nope"`, sample(t), Options{Settings: Settings{Container: "nope"}}},
		{"line 27", sample(t, "serviceAccountName: shop", "serviceAccountName: a: b"), Options{}},
		{"line 1 is not a Kubernetes object", "Pulled chart\n---\n" + sample(t), Options{}},
		{"(line 10) has no valid pod", inSpec("volumes: text"), Options{}},
		{"name it with --namespace", sample(t, "  name: shop\n  namespace: ops\n", "  name: shop\n"), Options{}},
		{"another namespace", sample(t), Options{Namespace: "other"}},
		{"sets KUBECONFIG", sample(t, "LEVEL", "KUBECONFIG"), Options{}},
		{"sets KUBERNETES_SERVICE_HOST", sample(t, "LEVEL", "KUBERNETES_SERVICE_HOST"),
			Options{Settings: Settings{Via: ViaGateway}}},
		{"started with --kubeconfig", sample(t, "--kubeconfig=", "--kubeconfig=/etc/remote"), Options{}},
		{"started with -master", sample(t, "--kubeconfig=", "-master, remote"), Options{}},
		{"--port and --admin-port", inSpec("hostNetwork: true"), Options{}},
		{"runs on Windows", inSpec("nodeSelector: {kubernetes.io/os: windows}"), Options{}},
		{"another with --admin-port", sample(t, "8080", "9644"), Options{}},
		{"another with --port", sample(t, "          ports:\n", "          readinessProbe: {tcpSocket: {port: 6444}}\n          ports:\n"), Options{}},
		{"another with --admin-port", sample(t, "--leader-elect", `"--metrics-bind-address=:9644"`), Options{}},
		{"another with --port", sample(t, "--leader-elect", "--webhook-port, 6444"), Options{}},
		{"ClusterFirstWithHostNet", inSpec("hostNetwork: true"), Options{Settings: Settings{Via: ViaGateway}}},
		{"node's DNS", inSpec("dnsPolicy: Default"),
			Options{Settings: Settings{Gateway: "guard.ops.svc.cluster.local"}}},
		{"container of its own", inSpec("initContainers: [{name: replicaguard}]"), Options{}},
		{"volume of its own", inSpec("volumes: [{name: replicaguard-key}]"), Options{}},
		{"is not projected", sample(t, "          ports:\n", ownMount), Options{}},
		{"cannot read", sample(t, "          ports:\n", ownMount, "      volumes: []\n", ownToken, "{sources", "{defaultMode: 0400, sources"), Options{}},
		{"puts its own files", sample(t, "          ports:\n", ownMount, "serviceaccount/", "serviceaccount/token"), Options{}},
		{"meant to finish", sample(t),
			Options{Settings: Settings{LegacySidecar: true}, Workload: "shop-test", Namespace: "ops"}},
		{"cannot be patched", sample(t), Options{Workload: "shop-test", Namespace: "ops", Output: OutputPatch}},
		{"nothing to undo", sample(t), Options{Reverse: true, Output: OutputPatch}},
		{"not an image reference", sample(t), Options{Settings: Settings{Image: "a b"}}},
		{"--policy:", sample(t), Options{Policy: []byte("routes: 1")}},
		{"not a namespace's name", sample(t), Options{Settings: Settings{WatchNamespaces: []string{"$(HOME)"}}}},
		{"write it like cpu=", sample(t), Options{Settings: Settings{Requests: map[string]string{"cpu": "much"}}}},
		{"below its request", sample(t), Options{Settings: Settings{Limits: map[string]string{"memory": "1Mi"}}}},
		{"a gateway adds no sidecar", sample(t), Options{Settings: Settings{Via: ViaGateway, Audit: true}}},
		{"--view asked would have no effect", sample(t), Options{Settings: Settings{Via: ViaGateway, View: "asked"}}},
		{`--view: "true" is not valid; allowed: auto, live, asked`, sample(t),
			Options{Settings: Settings{Image: image, View: "true"}}},
		{"not HOST or HOST:PORT", sample(t), Options{Settings: Settings{Gateway: "https://gateway"}}},
		{"CA as PEM", sample(t), Options{GatewayCA: []byte("text")}},
		{"use in-cluster, kubeconfig or gateway", sample(t), Options{Settings: Settings{Via: "magic"}}},
		{"larger than 64 MiB", strings.Repeat("#", MaxInput+1), Options{}},
	} {
		if test.options.Image == "" {
			test.options.Image = image
		}
		result, err := Run([]byte(test.input), test.options)
		assert.ErrorContains(t, err, test.want)
		assert.Empty(t, result.Output, test.want)
	}
}

func TestNearMissesAreNotRefused(t *testing.T) {
	const volumes, hostNetwork = "      volumes: []\n", "      hostNetwork: true\n"
	run(t, sample(t, "--leader-elect", `"--peer=db:6444", "--bind=:64440"`), withImage)
	run(t, sample(t, volumes, hostNetwork+"      dnsPolicy: ClusterFirstWithHostNet\n"),
		Options{Settings: Settings{Via: ViaGateway}})
	run(t, sample(t, volumes, hostNetwork+"      hostAliases: [{ip: 192.0.2.1, hostnames: ["+DefaultGateway+"]}]\n"),
		Options{Settings: Settings{Via: ViaGateway}})
	run(t, sample(t, volumes, hostNetwork), Options{Settings: Settings{Gateway: "gateway.example.com"}})
}
