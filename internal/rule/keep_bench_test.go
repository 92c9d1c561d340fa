package rule

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// BenchmarkKeepLongLists has the operator and a named manager each hold a number of variables.
// The time for one variable should not depend on that number.
func BenchmarkKeepLongLists(b *testing.B) {
	const route = `keep: [{resources: ["*"], paths: ["/spec/template/spec/containers/*/env"], managers: [nanny]}]`
	const object = `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"%s},
		"spec":{"template":{"spec":{"containers":[{"name":"app","env":[%s]}]}}}}`
	const replaceEnv = `[{"op":"replace","path":"/spec/template/spec/containers/0/env","value":[%s]}]`
	for _, size := range []int{400, 1600} {
		own, ownEntry := variables("operator", size)
		theirs, theirEntry := variables("nanny", size)
		metadata := `,"resourceVersion":"7","managedFields":[` + ownEntry + "," + theirEntry + "]"
		stored := live(fmt.Sprintf(object, metadata, own+","+theirs))
		changed := own + "," + strings.ReplaceAll(theirs, `"1"`, `"2"`)
		for name, s := range map[string]scene{
			"put":               {contentType: asJSON, body: fmt.Sprintf(object, "", own)},
			"merge":             {contentType: asMerge, body: fmt.Sprintf(object, "", own)},
			"apply":             {contentType: asApply, body: fmt.Sprintf(object, "", own+","+theirs)},
			"merge over theirs": {contentType: asMerge, body: fmt.Sprintf(object, "", changed)},
			"JSON patch":        {contentType: asJSONPatch, body: fmt.Sprintf(replaceEnv, changed)},
			"protobuf":          {contentType: asProtobuf, body: inProtobuf(b, fmt.Sprintf(object, "", own))},
		} {
			s.route, s.objects = route, stored
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				for b.Loop() {
					_, plan := s.plan(b)
					require.NotNil(b, plan.Body)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/variable")
			})
		}
	}
}

// variables returns the items of an env list, and the entry of managedFields that gives them to a manager.
func variables(manager string, count int) (items, entry string) {
	var values, fields []string
	for i := range count {
		values = append(values, fmt.Sprintf(`{"name":"%s_%05d","value":"1"}`, manager, i))
		fields = append(fields, fmt.Sprintf(`"k:{\"name\":\"%s_%05d\"}":{".":{},"f:name":{},"f:value":{}}`, manager, i))
	}
	return strings.Join(values, ","), fmt.Sprintf(`{"manager":%q,"fieldsV1":{"f:spec":{"f:template":{"f:spec":
		{"f:containers":{"k:{\"name\":\"app\"}":{"f:env":{%s}}}}}}}}`, manager, strings.Join(fields, ","))
}

func inProtobuf(b *testing.B, manifest string) string {
	object, _, err := scheme.Codecs.UniversalDeserializer().Decode([]byte(manifest), nil, nil)
	require.NoError(b, err)
	var out strings.Builder
	require.NoError(b, protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(object, &out))
	return out.String()
}
