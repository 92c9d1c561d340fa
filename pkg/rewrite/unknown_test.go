package rewrite

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime/serializer/cbor/direct"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/yaml"
)

// beyondFloat is the first integer that a float64 cannot hold.
const beyondFloat = int64(1<<53 + 1)

func TestUnknownFieldsAndLargeIntegersSurvive(t *testing.T) {
	object := func(count int64, metadata map[string]any) map[string]any {
		return map[string]any{"metadata": metadata, "future": "\u0085\u007f", "spec": map[string]any{"replicas": count, "future": map[string]any{"big": beyondFloat}}}
	}
	for contentType, codec := range map[string]struct {
		marshal   func(any) ([]byte, error)
		unmarshal func([]byte, any) error
	}{
		asJSON: {utiljson.Marshal, utiljson.Unmarshal},
		asYAML: {func(v any) ([]byte, error) {
			data, err := utiljson.Marshal(v)
			require.NoError(t, err)
			return yaml.JSONToYAML(escapeForYAML(data))
		}, utilyaml.Unmarshal},
		asCBOR: {direct.Marshal, direct.Unmarshal},
	} {
		body, err := codec.marshal(object(2, map[string]any{}))
		require.NoError(t, err)
		got, err := keepFive(contentType, deployments, body)
		require.NoError(t, err)
		var decoded map[string]any
		require.NoError(t, codec.unmarshal(got.Body, &decoded))
		assert.Equal(t, object(5, map[string]any{"resourceVersion": "7"}), decoded, contentType)
	}
}

func nested(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func varint(number protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

// futureDeployment has a field that this build does not know at every level, the envelope included.
func futureDeployment(count int64, version string, container ...[]byte) []byte {
	future := varint(999, beyondFloat)
	podSpec := nested(2, nested(2, nested(1, []byte("app")), future, slices.Concat(container...)), future)
	return slices.Concat(protobufPrefix, future, nested(2,
		nested(1, future, nested(6, []byte(version))),
		nested(2, future, varint(1, count), nested(3, podSpec), future),
		future,
	), nested(3))
}

func TestUnknownFieldsSurviveInProtobuf(t *testing.T) {
	got, err := keepFive(asProtobuf, deployments, futureDeployment(2, ""))
	require.NoError(t, err)
	assert.Equal(t, futureDeployment(5, "7"), got.Body)
}

func TestRestoreInProtobufDropsNothingAndReportsWhatItCannotWrite(t *testing.T) {
	live, err := ParseObject(asJSON, deployments, []byte(`{"metadata":{"resourceVersion":"7"},
		"spec":{"template":{"spec":{"containers":[{"name":"app","workingDir":"/w","future":1}]}}}}`))
	require.NoError(t, err)
	write, err := Parse("PUT", asProtobuf, deployments, futureDeployment(2, ""))
	require.NoError(t, err)
	inApp := func(field string) fieldpath.Path {
		return fieldpath.MakePathOrDie("spec", "template", "spec", "containers", fieldpath.KeyByFields("name", "app"), field)
	}

	edit := write.Against(live)
	restored, err := edit.Restore([]fieldpath.Path{inApp("future"), inApp("workingDir")}, nil, nil)
	assert.ErrorContains(t, err, "/spec/template/spec/containers/app/future: this build does not know the field")
	assert.Equal(t, []string{"/spec/template/spec/containers/app/workingDir"}, restored)
	result, err := edit.Finish()
	require.NoError(t, err)
	assert.Equal(t, futureDeployment(2, "7", nested(5, []byte("/w"))), result.Body)
}

func TestAnObjectInProtobufIsChangedWithNothingElseLost(t *testing.T) {
	future := varint(999, beyondFloat)
	annotation := func(key string) []byte { return nested(12, nested(1, []byte(key)), nested(2, []byte("1"))) }
	entry := func(fields string) []byte {
		return nested(17, future, nested(7, nested(1, []byte(`{"f:metadata":{"f:annotations":{`+fields+`}}}`))))
	}
	deployment := func(count int64, status []byte, metadata ...[]byte) []byte {
		return slices.Concat(protobufPrefix, nested(2, nested(1, future, slices.Concat(metadata...)), nested(2, varint(1, count), future), nested(3, future, status)))
	}
	object, err := ParseObject(asProtobuf, deployments, deployment(5, varint(7, 4), annotation("a"), annotation("b"), entry(`".":{},"f:b":{}`), entry(`"f:a":{},"f:b":{}`)))
	require.NoError(t, err)
	b := []string{"metadata", "annotations", "b"}

	got, err := object.With(append(object.Disown(b), Member{Path: b}, Member{Path: countPath, Value: []byte("2")}, Member{Path: []string{"status", "readyReplicas"}}))

	require.NoError(t, err)
	assert.Equal(t, deployment(2, nil, annotation("a"), entry(`"f:a":{}`)), got)
}
