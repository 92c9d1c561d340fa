package rule

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	yamlv2 "go.yaml.in/yaml/v2"
	"google.golang.org/protobuf/encoding/protowire"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

var errRefused = errors.New("the server would refuse it")

// stores says what the server would store for a body, by the libraries that it uses.
type stores func(body []byte) (object map[string]any, err error)

// fuzzKeeping checks that no body causes a panic, and that where the server would take a body,
// it would store the same object for the edited one, but for the count and the version.
func fuzzKeeping(f *testing.F, contentType string, resource rewrite.Resource, store stores, seeds ...string) {
	keepFive := func(t require.TestingT, body []byte) Plan {
		_, p := scene{route: "zero: autoscaler", resource: resource, autoscaler: anHPA, contentType: contentType, body: string(body), objects: live(liveJSON)}.plan(t)
		return p
	}
	for _, seed := range seeds {
		require.NotEqual(f, finding.Unguarded, keepFive(f, []byte(seed)).Decision.Outcome, "a seed must reach the checks: %q", seed)
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got := keepFive(t, body)
		if got.Decision.Outcome == finding.Unguarded {
			return
		}
		want, err := survive(store, body)
		if err != nil || want == nil {
			return
		}
		if got.Decision.Asked.Stated && got.Decision.Asked.Value >= 0 {
			require.EqualValues(t, got.Decision.Asked.Value, take(want, "spec", "replicas"), "the count that was asked for")
		}
		if got.Body != nil {
			body = got.Body
		}
		stored, err := store(body)
		require.NoError(t, err, "%q", body)
		require.EqualValues(t, 5, take(stored, "spec", "replicas"), "%q", body)
		take(want, "spec", "replicas")
		if got.Pinned {
			require.Equal(t, "7", take(stored, "metadata", "resourceVersion"))
			take(want, "metadata", "resourceVersion")
		}
		require.Equal(t, want, stored, "%q", body)
	})
}

// survive turns a panic in one of the server's libraries into the refusal that it is there.
func survive(store stores, body []byte) (object map[string]any, err error) {
	defer func() {
		if recover() != nil {
			err = errRefused
		}
	}()
	return store(body)
}

// take removes a value, and its parent if that leaves it empty.
func take(object map[string]any, parent, key string) any {
	members, _ := object[parent].(map[string]any)
	value := members[key]
	if delete(members, key); len(members) == 0 {
		delete(object, parent)
	}
	return value
}

func asMap(unmarshal func([]byte, any) error) stores {
	return func(body []byte) (object map[string]any, err error) {
		err = unmarshal(body, &object)
		return object, err
	}
}

func asDeployment(unmarshal func([]byte, *appsv1.Deployment) error) stores {
	return func(body []byte) (map[string]any, error) {
		var deployment appsv1.Deployment
		if err := unmarshal(body, &deployment); err != nil {
			return nil, err
		}
		return runtime.DefaultUnstructuredConverter.ToUnstructured(&deployment)
	}
}

func patched(apply func(patch []byte) ([]byte, error)) stores {
	return func(body []byte) (map[string]any, error) {
		result, err := apply(body)
		if err != nil {
			return nil, err
		}
		return asMap(utiljson.Unmarshal)(result)
	}
}

var objectSeeds = []string{
	`{"metadata":{"name":"web","resourceVersion":"0"},"spec":{"replicas":2,"template":{"spec":{"containers":[{"name":"a"}]}}}}`,
	` { "spec" : { "re\u0070licas" : 1 , "x" : [ "\\" , { } ] } , "spec" : null , "metadata" : { } } `,
	`{"spec":{"replicas":null,"big":9007199254740993},"metadata":{"resourceVersion":"3"}}`,
}

func FuzzJSON(f *testing.F) {
	fuzzKeeping(f, asJSON, widgets, asMap(utiljson.Unmarshal), objectSeeds...)
}

func FuzzTypedJSON(f *testing.F) {
	fuzzKeeping(f, asJSON, deployments, asDeployment(func(body []byte, d *appsv1.Deployment) error { return utiljson.Unmarshal(body, d) }), objectSeeds...)
}

func FuzzYAML(f *testing.F) {
	unmarshal := func(body []byte, into any) error {
		var tree any
		if yamlv2.Unmarshal(body, &tree) == nil && keysCollide(tree) {
			return errRefused
		}
		return utilyaml.Unmarshal(body, into)
	}
	fuzzKeeping(f, asYAML, widgets, asMap(unmarshal), objectSeeds[0], "0: a\n\"0\": b\n",
		"a: &n 0x2\nspec:\n  <<: {replicas: *n}\n  b: |\n    text\n  c: [1.5, yes, ~, \"\\x7f\"]\n")
}

// keysCollide finds keys such as 0 and "0", which are one in JSON. The server itself keeps either, by chance.
func keysCollide(tree any) bool {
	items, _ := tree.([]any)
	members, _ := tree.(map[any]any)
	seen := map[string]bool{}
	for key, value := range members {
		if number, ok := key.(float64); ok {
			key = float32(number)
		}
		if seen[fmt.Sprint(key)] || keysCollide(value) {
			return true
		}
		seen[fmt.Sprint(key)] = true
	}
	return slices.ContainsFunc(items, keysCollide)
}

func FuzzCBOR(f *testing.F) {
	fuzzKeeping(f, asCBOR, widgets, asMap(direct.Unmarshal),
		"\xd9\xd9\xf7\xa2\x44spec\xa2\x48replicas\x02\x41x\x82\x01\xf6\x48metadata\xa1\x4fresourceVersion\x40",
		"\xbf\x7f\x62sp\x62ec\xff\xd8\x64\xbf\x68replicas\x19\x01\x00\xff\xff",
		"\xb8\x01\x64spec\xf6",
	)
}

func FuzzProtobuf(f *testing.F) {
	fuzzKeeping(f, asProtobuf, deployments, asDeployment(func(body []byte, d *appsv1.Deployment) error {
		var envelope runtime.Unknown
		if err := envelope.Unmarshal(bytes.TrimPrefix(body, protobufPrefix)); err != nil {
			return err
		}
		return d.Unmarshal(envelope.Raw)
	}), envelope(nested(2, varint(1, 2), varint(999, 1))), envelope(nested(1, nested(6, []byte("3"))), nested(2, varint(1, -1))),
		string(slices.Concat(protobufPrefix, nested(2)))+envelope(nested(2, varint(1, 1), varint(1, 3)), nested(2, varint(7, 1)))[len(protobufPrefix):])
}

var protobufPrefix = []byte("k8s\x00")

func envelope(fields ...[]byte) string {
	return string(slices.Concat(protobufPrefix, nested(2, fields...)))
}

func nested(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func varint(number protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

var patchSeeds = []string{`{"spec":{"replicas":2,"paused":null}}`, `{"spec":null,"metadata":{"resourceVersion":null}}`, `{"spec":{"replicas":1},"spec":{"replicas":null}}`}

func FuzzMergePatch(f *testing.F) {
	fuzzKeeping(f, asMerge, deployments, patched(func(patch []byte) ([]byte, error) { return jsonpatch.MergePatch([]byte(liveJSON), patch) }), patchSeeds...)
}

func FuzzStrategicPatch(f *testing.F) {
	fuzzKeeping(f, asStrategic, deployments, patched(func(patch []byte) ([]byte, error) {
		return strategicpatch.StrategicMergePatch([]byte(liveJSON), patch, appsv1.Deployment{})
	}), append(patchSeeds, `{"spec":{"$patch":"replace","paused":false}}`, `{"$patch":"replace","spec":{"replicas":1}}`, `{"spec":{"$patch":"delete"}}`,
		`{"$retainKeys":["metadata"]}`, `{"spec":{"$retainKeys":["paused"],"replicas":null}}`)...)
}

func FuzzJSONPatch(f *testing.F) {
	fuzzKeeping(f, asJSONPatch, deployments, patched(func(body []byte) ([]byte, error) {
		patch, err := jsonpatch.DecodePatch(body)
		if err != nil {
			return nil, err
		}
		return patch.Apply([]byte(liveJSON))
	}), `[{"op":"replace","path":"/spec/replicas","value":2},{"op":"test","path":"/spec/replicas","value":2}]`,
		`[{"op":"move","from":"/spec","path":"/x"},{"op":"copy","from":"/x/strategy","path":"/spec"}]`,
		`[{"op":"replace","path":"","value":{"spec":null}}]`, `[{"op":"remove","path":"/metadata"},{"op":"add","path":"x/spec/replicas","value":null}]`)
}
