package ownership

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func decodeYAML(t *testing.T, kind AutoscalerKind, manifest string) *Autoscaler {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte(manifest))
	require.NoError(t, err)
	autoscaler, err := kind.Decode(data)
	require.NoError(t, err)
	return autoscaler
}

func TestWhenAScaledObjectClaimsZero(t *testing.T) {
	const (
		idle, active   = "Ready=True Active=False", "Ready=True Active=True"
		fallback       = "fallback: {failureThreshold: 3, replicas: 4}"
		happy, failing = "s0-cron: {status: Happy}", "s0-cron: {status: Happy}, s1-queue: {status: Failing}"
	)
	for name, c := range map[string]struct {
		annotations, spec, conditions, health string
		want                                  bool
	}{
		"idle":                        {conditions: idle, want: true},
		"active":                      {conditions: active},
		"not seen by KEDA yet":        {},
		"not polled yet":              {conditions: "Ready=True Active=Unknown"},
		"idle above a minimum":        {spec: "minReplicaCount: 1", conditions: idle},
		"idle below a minimum":        {spec: "minReplicaCount: 2, idleReplicaCount: 0", conditions: idle, want: true},
		"idle at another count":       {spec: "minReplicaCount: 2, idleReplicaCount: 1", conditions: idle},
		"a failing trigger":           {conditions: "Ready=False Active=False"},
		"one of two triggers fails":   {spec: fallback, conditions: "Ready=Unknown Active=False"},
		"a fallback not in use":       {spec: fallback, conditions: idle + " Fallback=False", health: happy, want: true},
		"failing before a fallback":   {spec: fallback, conditions: idle + " Fallback=False", health: failing},
		"falling back":                {spec: fallback, conditions: idle + " Fallback=True"},
		"falling back to 0":           {spec: "fallback: {replicas: 0}", conditions: "Ready=Unknown Active=False Fallback=True", health: failing, want: true},
		"health of a former fallback": {conditions: idle + " Fallback=False", health: failing, want: true},

		"paused while idle":            {annotations: "paused=true", conditions: idle + " Paused=True"},
		"paused, and KEDA is behind":   {annotations: "paused=true", conditions: idle},
		"paused by a word":             {annotations: "paused=no", conditions: idle},
		"paused by an empty value":     {annotations: "paused=", conditions: idle},
		"not paused":                   {annotations: "paused=false", conditions: idle, want: true},
		"not paused, by a digit":       {annotations: "paused=0", conditions: idle, want: true},
		"a key that KEDA does not see": {annotations: "Paused=true", conditions: idle, want: true},

		"paused at 0":                {annotations: "paused-replicas=0", spec: "minReplicaCount: 1", conditions: active, want: true},
		"paused at 3":                {annotations: "paused-replicas=3", conditions: idle},
		"paused at no number":        {annotations: "paused-replicas=zero", conditions: idle},
		"paused, and at 0":           {annotations: "paused=true paused-replicas=0", conditions: active, want: true},
		"not paused, and at 0":       {annotations: "paused=false paused-replicas=0", conditions: active, want: true},
		"no scale-out, and at 3":     {annotations: "paused-scale-out=true paused-replicas=3", conditions: idle},
		"no scale-out":               {annotations: "paused-scale-out=true", conditions: active + " Paused=True", want: true},
		"no scale-out, by a word":    {annotations: "paused-scale-out=off", conditions: active, want: true},
		"no scale-out, and paused":   {annotations: "paused-scale-out=true paused=true", conditions: active, want: true},
		"no scale-out, and failing":  {annotations: "paused-scale-out=true", conditions: "Ready=False Active=False", want: true},
		"scale-out allowed":          {annotations: "paused-scale-out=False", conditions: active},
		"no scale-in while idle":     {annotations: "paused-scale-in=true", conditions: idle + " Paused=True", want: true},
		"no scale-in while it works": {annotations: "paused-scale-in=true", conditions: active + " Paused=True"},
	} {
		assert.Equal(t, c.want, scaledObjectWith(t, c.annotations, c.spec, c.conditions, c.health).ClaimsZero, name)
	}
}

func TestWhenAScaledObjectUndoesZero(t *testing.T) {
	const (
		idle, active = "Ready=True Active=False", "Ready=True Active=True"
		minimum      = "minReplicaCount: 2"
		fallback     = minimum + ", fallback: {replicas: 4}"
	)
	for name, c := range map[string]struct {
		annotations, spec, conditions, health string
		want                                  bool
	}{
		"active":                        {conditions: active, want: true},
		"active, with an idle count":    {spec: minimum + ", idleReplicaCount: 0", conditions: active, want: true},
		"active, and one trigger fails": {conditions: "Ready=Unknown Active=True", want: true},
		"active before it broke":        {conditions: "Ready=False Active=True"},
		"idle":                          {conditions: idle},
		"idle at a minimum":             {spec: minimum, conditions: idle, want: true},
		"idle below a minimum":          {spec: minimum + ", idleReplicaCount: 0", conditions: idle},
		"not seen by KEDA yet":          {spec: minimum},
		"a failing trigger":             {spec: minimum, conditions: "Ready=False Active=False"},
		"failing before a fallback":     {spec: fallback, conditions: idle, health: "s0-cron: {status: Failing}"},

		"paused":       {annotations: "paused=true", spec: minimum, conditions: active},
		"not paused":   {annotations: "paused=false", conditions: active, want: true},
		"paused at 0":  {annotations: "paused-replicas=0", conditions: active},
		"paused at 3":  {annotations: "paused-replicas=3", conditions: active},
		"no scale-out": {annotations: "paused-scale-out=true", conditions: active},
		"no scale-in":  {annotations: "paused-scale-in=true", conditions: active + " Paused=True", want: true},
	} {
		assert.Equal(t, c.want, scaledObjectWith(t, c.annotations, c.spec, c.conditions, c.health).UndoesZero, name)
	}
}

func TestWhenAScaledObjectIsPausedAtNonzero(t *testing.T) {
	for annotations, want := range map[string]bool{
		"":                     false,
		"paused=true":          false,
		"paused-replicas=0":    false,
		"paused-replicas=many": false,
		"paused-replicas=3":    true,
	} {
		assert.Equal(t, want, scaledObjectWith(t, annotations, "", "", "").PausedAtNonzero, annotations)
	}
}

func TestAScaledObjectHasTheDesiredReplicasOfItsHPA(t *testing.T) {
	hpa := decodeYAML(t, hpaKind, `{metadata: {ownerReferences: [{kind: ScaledObject, name: queue}]},
		spec: {scaleTargetRef: {name: web}}, status: {desiredReplicas: 8}}`)
	maker := decodeYAML(t, scaledObjectKind, `{metadata: {name: queue}, spec: {scaleTargetRef: {name: web}}}`)

	distinct := Distinct([]*Autoscaler{hpa, maker})

	require.Len(t, distinct, 1)
	assert.EqualValues(t, 8, distinct[0].DesiredReplicas)
}

func scaledObjectWith(t *testing.T, annotations, spec, conditions, health string) *Autoscaler {
	t.Helper()
	annotations = eachPair(annotations, `autoscaling.keda.sh/KEY: "VALUE"`)
	conditions = eachPair(conditions, `{type: KEY, status: "VALUE"}`)
	return decodeYAML(t, scaledObjectKind, "{metadata: {annotations: {"+annotations+"}},"+
		"spec: {scaleTargetRef: {name: web}, "+spec+"},"+
		"status: {health: {"+health+"}, conditions: ["+conditions+"]}}")
}

// eachPair fills the template with each KEY=VALUE, and joins the results for YAML's flow style.
func eachPair(pairs, template string) string {
	var items []string
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		items = append(items, strings.NewReplacer("KEY", key, "VALUE", value).Replace(template))
	}
	return strings.Join(items, ", ")
}

func TestAScaledObjectHasKEDAsDefaults(t *testing.T) {
	assert.Equal(t,
		&Autoscaler{Kind: "ScaledObject", Name: "queue", MaxReplicas: 100, Target: Target{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}},
		decodeYAML(t, scaledObjectKind, `{metadata: {namespace: shop, name: queue}, spec: {scaleTargetRef: {name: web}}}`))
}

func TestAScaledObjectThatIsBeingDeletedOwnsNothing(t *testing.T) {
	assert.Nil(t, decodeYAML(t, scaledObjectKind, `{metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}, spec: {scaleTargetRef: {name: web}}}`))
}
