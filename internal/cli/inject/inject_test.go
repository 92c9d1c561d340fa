package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/cert"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/manifest"
)

const (
	image      = "example.com/replicaguard:v1"
	testPolicy = "# Mine.\napiVersion: replicaguard.io/v1alpha1\nkind: Policy\nroutes:\n  - zero: operator\n"
	ownToken   = `      volumes:
        - name: own
          projected: {sources: [{serviceAccountToken: {path: token}}]}
`
	ownMount = "          volumeMounts:\n            - {name: own, mountPath: \"" + guard.ServiceAccountDir + "/\"}\n          ports:\n"
)

// These names are stored in users' manifests, so they must not change.
const (
	sidecarName         = "replicaguard"
	keyVolume           = "replicaguard-key"
	sharedVolume        = "replicaguard-shared"
	keyDir              = "/var/run/secrets/replicaguard.io/key"
	sharedDir           = "/var/run/secrets/replicaguard.io/shared"
	evictableAnnotation = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	imageUser           = 65532
)

// flags are Options with all fields on one level, so that a test can state them in one literal.
type flags struct {
	guard.Settings
	Named               []string
	Reset, Reverse      bool
	Policy, GatewayCA   []byte
	Current             *guard.Settings
	Workload, Namespace string
	Output              Output
}

func (f flags) options() Options {
	overrides := guard.Overrides{
		Settings: f.Settings, Named: f.Named, Reset: f.Reset, Policy: f.Policy, GatewayCA: f.GatewayCA,
		Current: f.Current,
	}
	return Options{
		Overrides: overrides, Workload: f.Workload, Namespace: f.Namespace, Output: f.Output, Reverse: f.Reverse,
	}
}

func runOn(input []byte, f flags) (Result, error) {
	return Run([]manifest.File{{Data: input}}, f.options())
}

var withImage = flags{Settings: guard.Settings{Image: image}}

// sample returns the test operator with each old text replaced by the new one after it.
func sample(t *testing.T, oldNew ...string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/operator.yaml")
	require.NoError(t, err)
	text := string(data)
	for pair := range slices.Chunk(oldNew, 2) {
		require.Contains(t, text, pair[0])
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

func run(t *testing.T, input string, options flags) string {
	t.Helper()
	result, err := runOn([]byte(input), options)
	require.NoError(t, err)
	return string(result.Output)
}

// decode reads text as kubectl does.
func decode(t *testing.T, text string) []unstructured.Unstructured {
	t.Helper()
	var objects []unstructured.Unstructured
	decoder := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(strings.TrimPrefix(text, "\uFEFF")), 4096)
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if object.IsList() {
			list, err := object.ToList()
			require.NoError(t, err)
			objects = append(objects, list.Items...)
		} else if object.Object != nil {
			objects = append(objects, object)
		}
	}
}

func find[T any](t *testing.T, text, kind string) (found T) {
	t.Helper()
	objects := decode(t, text)
	index := slices.IndexFunc(objects, func(o unstructured.Unstructured) bool { return o.GetKind() == kind })
	require.GreaterOrEqual(t, index, 0, "no %s in:\n%s", kind, text)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(objects[index].Object, &found, true))
	return found
}

func TestCommentsInFlowListsAndAfterAnchorsStayWhereTheyAre(t *testing.T) {
	const args = "          command: &command # After an anchor.\n            - run\n" +
		"          envFrom: [ # After a bracket.\n          ]\n          ports:\n"
	input := sample(t, "          ports:\n", args)
	injected := run(t, input, withImage)
	assert.Contains(t, injected, args)
	assert.Equal(t, input, run(t, injected, flags{Reverse: true}))
}

func podOf(t *testing.T, text string) corev1.PodTemplateSpec {
	t.Helper()
	return find[appsv1.Deployment](t, text, "Deployment").Spec.Template
}

func everyWay(t *testing.T) map[string]flags {
	t.Helper()
	ca, _, err := cert.GenerateSelfSignedCertKey("gateway", nil, nil)
	require.NoError(t, err)
	return map[string]flags{
		"default":    withImage,
		"kubeconfig": {Settings: guard.Settings{Image: image, Via: guard.ViaKubeconfig, Audit: true}},
		"legacy": {
			Settings: guard.Settings{Image: image, LegacySidecar: true, WatchNamespaces: []string{"no", "b"}},
			Policy:   []byte(testPolicy),
		},
		"gateway":               {GatewayCA: ca},
		"gateway by kubeconfig": {Settings: guard.Settings{Via: guard.ViaKubeconfig, Gateway: "guard.example:8443"}, GatewayCA: ca},
	}
}

func everyForm(t *testing.T) map[string]string {
	t.Helper()
	var items []any
	var stream bytes.Buffer
	for _, object := range decode(t, sample(t, "      annotations:\n", "", "      volumes: []\n", "")) {
		items = append(items, object.Object)
		require.NoError(t, json.NewEncoder(&stream).Encode(object.Object))
	}
	list := map[string]any{"apiVersion": "v1", "kind": "List", "items": items}
	jsonList, err := json.MarshalIndent(list, "", "    ")
	require.NoError(t, err)
	yamlList, err := manifest.Marshal(list)
	require.NoError(t, err)
	return map[string]string{
		"as rendered":     sample(t),
		"CRLF and BOM":    "\uFEFF" + strings.ReplaceAll(sample(t), "\n", "\r\n"),
		"no last newline": strings.TrimSpace(sample(t)),
		"JSON objects":    stream.String(),
		"JSON List":       string(jsonList),
		"YAML List":       string(yamlList),
	}
}

func TestEveryFormGivesTheSameObjectsAndComesBack(t *testing.T) {
	for way, options := range everyWay(t) {
		want := decode(t, run(t, sample(t, "      annotations:\n", ""), options))
		for form, input := range everyForm(t) {
			t.Run(way+"/"+form, func(t *testing.T) {
				injected := run(t, input, options)
				got := decode(t, injected)
				require.Len(t, got, len(want))
				assert.Equal(t, want[3:], got[3:])
				assert.Equal(t, podOf(t, run(t, sample(t), options)), podOf(t, injected))
				assert.Equal(t, injected, run(t, injected, options), "a second run")
				assert.Equal(t, input, run(t, injected, flags{Reverse: true}), "the reverse")
			})
		}
	}
}

func TestUTF16IsReadAsPowerShellWritesIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample(t))
	require.NoError(t, err)
	assert.Equal(t, run(t, sample(t), withImage), run(t, wide, withImage))
}

func TestLinesThatEndInCRAlone(t *testing.T) {
	withCR := strings.NewReplacer("\n", "\r").Replace
	assert.Equal(t, withCR(run(t, sample(t), withImage)), run(t, withCR(sample(t)), withImage))
}

// Whatever is accepted can be injected again without change, and taken out.
func FuzzRun(f *testing.F) {
	seed, err := os.ReadFile("testdata/operator.yaml")
	require.NoError(f, err)
	f.Add(seed, true)
	f.Add([]byte(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "env": []}]}}`), false)
	f.Fuzz(func(t *testing.T, input []byte, legacy bool) {
		options := flags{Settings: guard.Settings{Image: image, LegacySidecar: legacy}, Namespace: "ops"}
		result, err := runOn(input, options)
		if err != nil {
			return
		}
		injected := string(result.Output)
		assert.Equal(t, injected, run(t, injected, options))
		assert.NotContains(t, run(t, injected, flags{Reverse: true}), keyDir)
	})
}

func TestOneWayReplacesAnother(t *testing.T) {
	ways := everyWay(t)
	for _, input := range []string{sample(t), sample(t, "      volumes: []\n", ownToken, "          ports:\n", ownMount)} {
		for from, first := range ways {
			injected := run(t, input, first)
			assert.Equal(t, input, run(t, injected, flags{Reverse: true}), from)
			for to, second := range ways {
				second.Reset = true
				assert.Equal(t, run(t, input, second), run(t, injected, second), "%s to %s", from, to)
			}
		}
	}
}

func TestAConfigMapPrintedApartNamesItsNamespace(t *testing.T) {
	input := sample(t, "  name: shop\n  namespace: ops\n", "  name: shop\n")
	options := flags{Settings: guard.Settings{Image: image}, Namespace: "ops", Policy: []byte(testPolicy)}
	guarded := run(t, input, options)
	options.Output = OutputResources
	for _, output := range []string{run(t, input, options), run(t, guarded, flags{Reverse: true, Output: OutputResources})} {
		policy := decode(t, output)[4]
		assert.Equal(t, "ConfigMap ops/shop-replicaguard", policy.GetKind()+" "+policy.GetNamespace()+"/"+policy.GetName())
	}
}

func TestTwoOperatorsInOneFileStayApart(t *testing.T) {
	input := sample(t) + strings.ReplaceAll(sample(t), "shop", "bank")
	shop, bank := withImage, withImage
	shop.Workload, bank.Workload = "deployment/sh*p", "ops/Deployment/bank"
	both := run(t, run(t, input, shop), bank)
	assert.Equal(t, both, run(t, both, shop))
	assert.Equal(t, run(t, input, bank), run(t, both, flags{Reverse: true, Workload: "shop"}))
}

func TestPolicyBecomesAConfigMap(t *testing.T) {
	saved := "\uFEFF" + strings.ReplaceAll(testPolicy, "\n", "\r\n")
	injected := run(t, sample(t), flags{Settings: guard.Settings{Image: image}, Policy: []byte(saved)})
	assert.Equal(t, map[string]string{"policy.yaml": testPolicy}, find[corev1.ConfigMap](t, injected, "ConfigMap").Data)
	assert.Contains(t, podOf(t, injected).Spec.InitContainers[0].Args, "--policy=/etc/replicaguard/policy.yaml")
}

func TestGatewayCAFileNeverLeaksAKey(t *testing.T) {
	ca, key, err := cert.GenerateSelfSignedCertKey("gateway", nil, nil)
	require.NoError(t, err)
	injected := run(t, sample(t), flags{GatewayCA: slices.Concat(key, ca)})
	assert.Equal(t, string(ca), find[corev1.ConfigMap](t, injected, "ConfigMap").Data["ca.crt"])
}

func TestSidecarOfARootPodHasItsOwnUser(t *testing.T) {
	sidecarUser := func(podUser string) *int64 {
		input := sample(t, "      volumes: []\n", "      securityContext: {runAsUser: "+podUser+"}\n")
		return podOf(t, run(t, input, withImage)).Spec.InitContainers[0].SecurityContext.RunAsUser
	}
	assert.Equal(t, new(int64(imageUser)), sidecarUser("0"))
	assert.Nil(t, sidecarUser("1000"))
}

func TestNamespaceComesFromABindingWhereTheChartOmitsIt(t *testing.T) {
	input := sample(t, "  name: shop\n  namespace: ops\n", "  name: shop\n") +
		"---\nkind: RoleBinding\nsubjects: [{kind: ServiceAccount, name: shop, namespace: found}]\n"
	assert.Contains(t, run(t, input, flags{Settings: guard.Settings{Image: image}, Output: OutputResources}),
		"namespace: found")
	assert.Contains(t, run(t, input,
		flags{Settings: guard.Settings{Image: image}, Output: OutputResources, Namespace: "given"}), "namespace: given")
}

func TestReverseNamesTheResourcesToDelete(t *testing.T) {
	names := func(text string) (names []string) {
		for _, object := range decode(t, text) {
			names = append(names, object.GetKind()+" "+object.GetNamespace()+" "+object.GetName())
		}
		return names
	}
	for way, options := range everyWay(t) {
		injected := run(t, sample(t), options)
		want := names(injected)[3:]
		if !options.options().NamesGateway() {
			want = append(want, "ConfigMap ops shop-replicaguard-record")
		}
		assert.Equal(t, want, names(run(t, injected, flags{Reverse: true, Output: OutputResources})), way)
	}
}

func TestEachAddedObjectLeadsBackToItsWorkload(t *testing.T) {
	for way, options := range everyWay(t) {
		options.Output = OutputResources
		for _, object := range decode(t, run(t, sample(t), options)) {
			found, ok := guard.AddedFor(&object)
			assert.True(t, ok, way)
			assert.Equal(t, guard.Workload{Namespace: "ops", Kind: "Deployment", Name: "shop"}, found, "%s: %s", way, object.GetName())

			object.SetName("prod-" + object.GetName() + "-v2")
			found, _ = guard.AddedFor(&object)
			assert.Equal(t, "prod-shop-v2", found.Name, "as Kustomize renames it")

			object.SetAnnotations(nil)
			_, ok = guard.AddedFor(&object)
			assert.False(t, ok, "someone else's object")
		}
	}
}
