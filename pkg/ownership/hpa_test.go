package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnHPAMayScaleToZeroBeforeItClaimsZero(t *testing.T) {
	for name, c := range map[string]struct {
		minimum, conditions string
		may, claims         bool
	}{
		"a minimum of 1":   {minimum: "1"},
		"no condition yet": {minimum: "0", may: true},
		"scaled up":        {minimum: "0", conditions: `{type: ScaledToZero, status: "False"}`, may: true},
		"scaled to zero":   {minimum: "0", conditions: `{type: ScaledToZero, status: "True"}`, may: true, claims: true},
	} {
		hpa := decodeYAML(t, hpaKind, "{spec: {scaleTargetRef: {name: web}, minReplicas: "+c.minimum+"},"+
			"status: {conditions: ["+c.conditions+"]}}")
		assert.Equal(t, c.may, hpa.MayScaleToZero, name)
		assert.Equal(t, c.claims, hpa.ClaimsZero, name)
		assert.False(t, hpa.UndoesZero, name)
	}
}

func TestAScaledObjectWithNoMinimumIsNoHPAThatMayScaleToZero(t *testing.T) {
	assert.False(t, scaledObjectWith(t, "", "minReplicaCount: 0", "", "").MayScaleToZero)
}
