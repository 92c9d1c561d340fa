package view

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"pgregory.net/rapid"

	"replicaguard.io/replicaguard/pkg/rewrite"
)

const asJSON, asProtobuf = runtime.ContentTypeJSON, runtime.ContentTypeProtobuf

// dropSecret takes one annotation out of each object.
var dropSecret = editor{memory: new(sizes), wants: hasSecret, edit: func(contentType string, data []byte, _ bool) []byte {
	object, err := rewrite.ParseObject(contentType, rewrite.Resource{}, data)
	if err != nil {
		return nil
	}
	edited, _ := object.With([]rewrite.Member{{Path: []string{"metadata", "annotations", "secret"}}})
	return edited
}}

func hasSecret(encoded []byte) bool { return bytes.Contains(encoded, []byte("secret")) }

func through(e editor, body io.Reader, contentType string, shape framing) ([]byte, error) {
	return io.ReadAll(e.stream(body, contentType, shape))
}

// deletion returns a watch's event for a ConfigMap with this much data.
func deletion(t require.TestingT, size int, contentType string, shape framing) []byte {
	object := &corev1.ConfigMap{Data: map[string]string{"object": strings.Repeat("x", size)}}
	event := metav1.WatchEvent{Type: "DELETED", Object: runtime.RawExtension{Raw: encode(t, contentType, object)}}
	if contentType == asJSON {
		line, err := json.Marshal(event)
		require.NoError(t, err)
		return map[framing][]byte{watchFraming: append(line, '\n'), webSocketFraming: frame(textMessage, line)}[shape]
	}
	encoded, err := event.Marshal()
	require.NoError(t, err)
	return map[framing][]byte{watchFraming: withLength(encoded), webSocketFraming: frame(binaryMessage, encoded)}[shape]
}

func encode(t require.TestingT, contentType string, object runtime.Object) []byte {
	if contentType == asJSON {
		data, err := json.MarshalIndent(object, "", " ")
		require.NoError(t, err)
		return data
	}
	var out bytes.Buffer
	require.NoError(t, protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(object, &out))
	return out.Bytes()
}

func TestAListIsEditedItemByItem(t *testing.T) {
	text := rapid.OneOf(rapid.StringOfN(rapid.RuneFrom([]rune(`{}[]"\,:items`)), 0, 300, -1), rapid.Just(strings.Repeat("x", 5000)))
	rapid.Check(t, func(t *rapid.T) {
		list := &corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}, ListMeta: metav1.ListMeta{Continue: text.Draw(t, "continue")}}
		for range rapid.IntRange(0, 4).Draw(t, "items") {
			item := corev1.ConfigMap{Data: map[string]string{"items": text.Draw(t, "data")}}
			item.Annotations = map[string]string{"a": "1", rapid.SampledFrom([]string{"secret", "b"}).Draw(t, "key"): text.Draw(t, "value")}
			list.Items = append(list.Items, item)
		}
		contentType := rapid.SampledFrom([]string{asJSON, asProtobuf}).Draw(t, "encoding")
		body := encode(t, contentType, list)

		edited, err := through(dropSecret, iotest.HalfReader(bytes.NewReader(body)), contentType, listFraming)

		require.NoError(t, err)
		var got corev1.ConfigMapList
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(edited, nil, &got)
		require.NoError(t, err)
		for _, item := range list.Items {
			delete(item.Annotations, "secret")
		}
		require.Equal(t, list.ListMeta, got.ListMeta)
		require.Equal(t, list.Items, got.Items)

		_, err = through(dropSecret, bytes.NewReader(body[:len(body)/2]), contentType, listFraming)
		require.True(t, err != nil || len(list.Items) == 0, "a list that was cut must not look whole")
	})
}

// A watch must pass each event on before the next has come.
func TestAnEventDoesNotWaitForTheNext(t *testing.T) {
	change := func(data []byte) []byte { return bytes.Replace(data, []byte("xxx"), []byte("yyy"), 1) }
	everything := editor{memory: new(sizes), wants: func([]byte) bool { return true }, edit: func(_ string, data []byte, deleted bool) []byte {
		assert.True(t, deleted)
		return change(data)
	}}
	for _, contentType := range []string{asJSON, asProtobuf} {
		for _, shape := range []framing{watchFraming, webSocketFraming} {
			event := deletion(t, 70_000, contentType, shape)
			edited := everything.stream(io.MultiReader(bytes.NewReader(event), iotest.ErrReader(assert.AnError)), contentType, shape)
			got := make([]byte, len(event))
			_, err := io.ReadFull(edited, got)
			require.NoError(t, err)
			assert.True(t, bytes.Equal(change(event), got), "%s %d", contentType, shape)
		}
	}
}

// sizes is a Memory that records the last of each.
type sizes struct{ grown, held int }

func (s *sizes) Grow(size int) error {
	s.grown = size
	return nil
}

func (s *sizes) Hold(size int) { s.held = size }

func TestAnObjectIsHeldUntilItHasBeenSent(t *testing.T) {
	var memory sizes
	event := deletion(t, 70_000, asJSON, watchFraming)
	edited := editor{wants: hasSecret, memory: &memory}.stream(bytes.NewReader(event), asJSON, watchFraming)
	_, err := edited.Read(make([]byte, 1))
	require.NoError(t, err)
	assert.Equal(t, sizes{grown: len(event), held: len(event)}, memory)
	_, err = io.ReadAll(edited)
	require.NoError(t, err)
	assert.Zero(t, memory.held)

	object, err := readAll(iotest.HalfReader(bytes.NewReader(event)), &memory)
	require.NoError(t, err)
	assert.Equal(t, event, object)
	assert.GreaterOrEqual(t, memory.grown, len(event))
	assert.Len(t, event, memory.held)

	_, err = through(dropSecret, strings.NewReader("\xff\xff\xff\xff"), asProtobuf, watchFraming)
	assert.ErrorIs(t, err, errTooLarge)
}

func TestAccept(t *testing.T) {
	for header, want := range map[string]string{
		"application/cbor, application/json;q=0.9": "application/json;q=0.9",
		asProtobuf + ", */*":                       asProtobuf + ",*/*",
		"application/yaml":                         "application/yaml",
	} {
		assert.Equal(t, want, narrowAccept(header))
	}
}

// FuzzStream checks that with nothing to edit, whatever comes out is the start of what went in.
func FuzzStream(f *testing.F) {
	list := &corev1.ConfigMapList{Items: []corev1.ConfigMap{{Data: map[string]string{"a": `"}`}}}}
	for _, contentType := range []string{asJSON, asProtobuf} {
		f.Add(encode(f, contentType, list), contentType == asJSON, uint8(listFraming))
		f.Add(deletion(f, 1, contentType, watchFraming), contentType == asJSON, uint8(watchFraming))
	}
	f.Fuzz(func(t *testing.T, body []byte, isJSON bool, shape uint8) {
		contentType := map[bool]string{true: asJSON, false: asProtobuf}[isJSON]
		got, err := through(dropSecret, bytes.NewReader(body), contentType, framing(shape%2))
		if !hasSecret(body) {
			require.True(t, bytes.HasPrefix(body, got))
			require.True(t, err != nil || len(got) == len(body) || framing(shape%2) == watchFraming)
		}
		_, _ = through(dropSecret, bytes.NewReader(body), contentType, webSocketFraming)
	})
}
