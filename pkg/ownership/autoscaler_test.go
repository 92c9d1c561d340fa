package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnHPAThatAnAutoscalerMadeIsNoRival(t *testing.T) {
	hpa := func(name, owners string) *Autoscaler {
		return decodeYAML(t, hpaKind, `{metadata: {name: `+name+`, ownerReferences: [`+owners+`]}, spec: {scaleTargetRef: {name: web}}}`)
	}
	queue := &Autoscaler{Kind: scaledObject, Name: "queue"}
	for name, c := range map[string]struct {
		all  []*Autoscaler
		want []string
	}{
		"KEDA's own":            {[]*Autoscaler{hpa("a", `{kind: ScaledObject, name: queue}`), queue}, []string{"queue"}},
		"adopted by KEDA":       {[]*Autoscaler{hpa("a", `{kind: Shop, name: x}, {kind: ScaledObject, name: queue, controller: true}`), queue}, []string{"queue"}},
		"its maker is gone":     {[]*Autoscaler{hpa("a", `{kind: ScaledObject, name: other}`), queue}, []string{"queue", "a"}},
		"an operator's":         {[]*Autoscaler{hpa("a", `{kind: Shop, name: queue}`), queue}, []string{"queue", "a"}},
		"HPAs that own a rival": {[]*Autoscaler{hpa("b", `{kind: HorizontalPodAutoscaler, name: a}`), hpa("a", `{kind: HorizontalPodAutoscaler, name: b}`)}, []string{"a", "b"}},
		"any kind before HPAs":  {[]*Autoscaler{hpa("a", ``), {Kind: "Clock", Name: "z"}}, []string{"z", "a"}},
	} {
		var names []string
		for _, autoscaler := range Distinct(c.all) {
			names = append(names, autoscaler.Name)
		}
		assert.Equal(t, c.want, names, name)
	}
}

func TestTheFirstAutoscalerSpeaksForAll(t *testing.T) {
	made := decodeYAML(t, hpaKind, `{metadata: {name: made, ownerReferences: [{kind: ScaledObject, name: queue}], annotations: {replicaguard.io/mode: audit}},
  spec: {scaleTargetRef: {name: web}}, status: {lastScaleTime: "2026-01-01T00:00:00Z"}}`)
	rival := Autoscaler{Kind: horizontalPodAutoscaler, Name: "rival", Mode: "pass", ClaimsZero: true}

	first, rivals := combine([]*Autoscaler{&rival, made, {Kind: scaledObject, Name: "queue"}})

	assert.Equal(t, Autoscaler{Kind: scaledObject, Name: "queue", Mode: "audit", ClaimsZero: true, LastScale: made.LastScale}, first)
	assert.Equal(t, 2026, first.LastScale.UTC().Year())
	assert.Equal(t, []Autoscaler{rival}, rivals)
}
