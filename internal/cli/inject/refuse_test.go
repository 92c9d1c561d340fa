package inject

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/guard"
)

func TestRefusalsNameTheCauseAndTheFix(t *testing.T) {
	inSpec := func(field string) string { return sample(t, "      volumes: []\n", "      "+field+"\n") }
	two := sample(t) + strings.ReplaceAll(sample(t), "shop", "bank")
	for _, test := range []struct {
		want    string
		input   string
		options flags
	}{
		{"--workload:\n  \"ops/Deployment/shop\"\n  \"ops/Deployment/bank\"", two, flags{}},
		{`no workload matches "nope"`, sample(t), flags{Workload: "nope"}},
		{"install NAME --into pods", "kind: ClusterServiceVersion\n", flags{}},
		{"--policy is empty", sample(t), flags{Named: []string{"policy"}}},
		{"has no Deployment", "# nothing\n", flags{}},
		{"--container:\n  \"manager\"\n  \"proxy\"", sample(t, "      volumes: []\n", "        - name: proxy\n"), flags{}},
		{`no container "nope"`, sample(t), flags{Settings: guard.Settings{Container: "nope"}}},
		{"line 27", sample(t, "serviceAccountName: shop", "serviceAccountName: a: b"), flags{}},
		{"line 1 is not a Kubernetes object", "Pulled chart\n---\n" + sample(t), flags{}},
		{"(line 10) has no valid pod", inSpec("volumes: text"), flags{}},
		{"name it with --namespace", sample(t, "  name: shop\n  namespace: ops\n", "  name: shop\n"), flags{}},
		{"another namespace", sample(t), flags{Namespace: "other"}},
		{"sets KUBECONFIG", sample(t, "LEVEL", "KUBECONFIG"), flags{}},
		{"sets KUBERNETES_SERVICE_HOST", sample(t, "LEVEL", "KUBERNETES_SERVICE_HOST"),
			flags{Settings: guard.Settings{Via: guard.ViaGateway}}},
		{"started with --kubeconfig", sample(t, "--kubeconfig=", "--kubeconfig=/etc/remote"), flags{}},
		{"started with -master", sample(t, "--kubeconfig=", "-master, remote"), flags{}},
		{"--port and --admin-port", inSpec("hostNetwork: true"), flags{}},
		{"runs on Windows", inSpec("nodeSelector: {kubernetes.io/os: windows}"), flags{}},
		{"another with --admin-port", sample(t, "8080", "9644"), flags{}},
		{"another with --port", sample(t, "          ports:\n", "          readinessProbe: {tcpSocket: {port: 6444}}\n          ports:\n"), flags{}},
		{"another with --admin-port", sample(t, "--leader-elect", `"--metrics-bind-address=:9644"`), flags{}},
		{"another with --port", sample(t, "--leader-elect", "--webhook-port, 6444"), flags{}},
		{"ClusterFirstWithHostNet", inSpec("hostNetwork: true"), flags{Settings: guard.Settings{Via: guard.ViaGateway}}},
		{"node's DNS", inSpec("dnsPolicy: Default"),
			flags{Settings: guard.Settings{Gateway: "guard.ops.svc.cluster.local"}}},
		{"container of its own", inSpec("initContainers: [{name: replicaguard}]"), flags{}},
		{"volume of its own", inSpec("volumes: [{name: replicaguard-key}]"), flags{}},
		{"is not projected", sample(t, "          ports:\n", ownMount), flags{}},
		{"cannot read", sample(t, "          ports:\n", ownMount, "      volumes: []\n", ownToken, "{sources", "{defaultMode: 0400, sources"), flags{}},
		{"puts its own files", sample(t, "          ports:\n", ownMount, "serviceaccount/", "serviceaccount/token"), flags{}},
		{"meant to finish", sample(t),
			flags{Settings: guard.Settings{LegacySidecar: true}, Workload: "shop-test", Namespace: "ops"}},
		{"cannot be patched", sample(t), flags{Workload: "shop-test", Namespace: "ops", Output: OutputPatch}},
		{"nothing to undo", sample(t), flags{Reverse: true, Output: OutputPatch}},
		{"not an image reference", sample(t), flags{Settings: guard.Settings{Image: "a b"}}},
		{"--policy:", sample(t), flags{Policy: []byte("routes: 1")}},
		{"not a namespace's name", sample(t), flags{Settings: guard.Settings{WatchNamespaces: []string{"$(HOME)"}}}},
		{"write it like cpu=", sample(t), flags{Settings: guard.Settings{Requests: map[string]string{"cpu": "much"}}}},
		{"below its request", sample(t), flags{Settings: guard.Settings{Limits: map[string]string{"memory": "1Mi"}}}},
		{"a gateway adds no sidecar", sample(t), flags{Settings: guard.Settings{Via: guard.ViaGateway, Audit: true}}},
		{"--view asked would have no effect", sample(t), flags{Settings: guard.Settings{Via: guard.ViaGateway, View: "asked"}}},
		{`--view: "true" is not valid; allowed: auto, live, asked`, sample(t),
			flags{Settings: guard.Settings{Image: image, View: "true"}}},
		{"not HOST or HOST:PORT", sample(t), flags{Settings: guard.Settings{Gateway: "https://gateway"}}},
		{"CA as PEM", sample(t), flags{GatewayCA: []byte("text")}},
		{"use in-cluster, kubeconfig or gateway", sample(t), flags{Settings: guard.Settings{Via: "magic"}}},
		{"larger than 64 MiB", strings.Repeat("#", MaxInput+1), flags{}},
	} {
		if test.options.Image == "" {
			test.options.Image = image
		}
		result, err := runOn([]byte(test.input), test.options)
		assert.ErrorContains(t, err, test.want)
		assert.Empty(t, result.Output, test.want)
	}
}

func TestNearMissesAreNotRefused(t *testing.T) {
	const volumes, hostNetwork = "      volumes: []\n", "      hostNetwork: true\n"
	run(t, sample(t, "--leader-elect", `"--peer=db:6444", "--bind=:64440"`), withImage)
	run(t, sample(t, volumes, hostNetwork+"      dnsPolicy: ClusterFirstWithHostNet\n"),
		flags{Settings: guard.Settings{Via: guard.ViaGateway}})
	run(t, sample(t, volumes, hostNetwork+"      hostAliases: [{ip: 192.0.2.1, hostnames: ["+guard.DefaultGateway+"]}]\n"),
		flags{Settings: guard.Settings{Via: guard.ViaGateway}})
	run(t, sample(t, volumes, hostNetwork), flags{Settings: guard.Settings{Gateway: "gateway.example.com"}})
}
