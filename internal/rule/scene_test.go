package rule

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	asJSON      = "application/json"
	asYAML      = "application/yaml"
	asProtobuf  = "application/vnd.kubernetes.protobuf"
	asCBOR      = "application/cbor"
	asMerge     = "application/merge-patch+json"
	asStrategic = "application/strategic-merge-patch+json"
	asJSONPatch = "application/json-patch+json"
	asApply     = "application/apply-patch+yaml"

	liveJSON = `{"metadata":{"name":"web","resourceVersion":"7"},"spec":{"replicas":5,"paused":true,"strategy":{"type":"Recreate"}}}`
	pin      = `"metadata":{"resourceVersion":"7"}`
	// forbidden stands for a read that gets 403.
	forbidden = "403"
)

var (
	deployments = rewrite.Resource{GroupVersionResource: appsv1.SchemeGroupVersion.WithResource("deployments")}
	scales      = rewrite.Resource{GroupVersionResource: deployments.GroupVersionResource, Scale: true}
	widgets     = rewrite.Resource{GroupVersionResource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}}
	hpas        = rewrite.Resource{GroupVersionResource: hpaResource.WithVersion("v2")}
)

// scene is a write by the manager "operator", and the objects that there are to read.
type scene struct {
	// route is in YAML's flow style.
	route                   string
	resource                rewrite.Resource
	name                    string
	creates, dryRun, status bool
	autoscaler              *ownership.Autoscaler
	contentType, body       string
	objects                 map[string]string
}

var anHPA = &ownership.Autoscaler{Kind: "HorizontalPodAutoscaler", Name: "web"}

// plan takes the steps that the proxy takes.
func (s scene) plan(t require.TestingT) (*Write, Plan) {
	parsed, err := policy.Parse([]byte("{apiVersion: replicaguard.io/v1alpha1, kind: Policy, routes: [{" + s.route + "}]}"))
	require.NoError(t, err)
	w := &Write{Caller: "ops/operator", Manager: "operator", DryRun: s.dryRun, Resource: cmp.Or(s.resource, deployments), Namespace: "shop", Name: cmp.Or(s.name, "web"), IsCreate: s.creates, IsStatusWrite: s.status}
	w.Route, _ = parsed.Match(w.Caller, w.Namespace)
	if w.NeedsPath() && w.Resource.Resource != "secrets" {
		w.ReplicasPath = []string{"spec", "replicas"}
	}
	if s.autoscaler != nil {
		w.Claim = &ownership.Claim{Autoscaler: *s.autoscaler, BuiltIn: w.Resource.Group == "apps", Path: []string{"spec", "replicas"}}
	}
	method := http.MethodPut
	if s.creates {
		method = http.MethodPost
	} else if strings.Contains(s.contentType, "patch") {
		method = http.MethodPatch
	}
	body := []byte(s.body)
	defer func() { require.Equal(t, s.body, string(body), "the caller's bytes must stay as they are") }()
	if Applies(w) {
		w.Body, w.BodyErr = rewrite.Parse(method, s.contentType, w.Resource, body)
	}
	reads := Reads{}
	for _, need := range Needs(w) {
		object := s.objects[need.Name]
		found := Found{Forbidden: object == forbidden}
		if object != "" && object != forbidden {
			found.Object, err = rewrite.ParseObject(asJSON, rewrite.Resource{Scale: need.Scale}, []byte(object))
			require.NoError(t, err)
		}
		reads[need] = found
	}
	return w, NewPlan(w, reads)
}

func live(object string) map[string]string { return map[string]string{"web": object} }

// problems returns the messages that a plan raises, by kind.
func problems(w *Write, p Plan) map[finding.ProblemKind]string {
	raised := map[finding.ProblemKind]string{}
	for _, f := range p.Findings(w) {
		if problem, ok := f.(finding.Problem); ok {
			raised[problem.Kind] = problem.Message
		}
	}
	return raised
}
