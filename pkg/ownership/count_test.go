package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhoHoldsACount(t *testing.T) {
	for fields, holds := range map[string]bool{
		`{"f:spec":{"f:pool":{"f:size":{}}}}`:         true,
		`{"f:spec":{"f:pool":{}}}`:                    true,
		`{"f:spec":{"f:pool":{".":{},"f:other":{}}}}`: false,
		`{"f:spec":{"f:pool":{"f:other":{}}}}`:        false,
		`{"f:status":{"f:size":{}}}`:                  false,
		`{}`:                                          false,
	} {
		assert.Equal(t, holds, parse(t, `[{"fieldsV1":`+fields+`}]`).Holders([]string{"spec", "pool", "size"}) != nil, fields)
	}
}

func TestWhoeverMadeAnEmptyMapDoesNotHoldWhatOthersPutInIt(t *testing.T) {
	fields := parse(t, `[{"manager":"creator","fieldsV1":{"f:spec":{}}},{"manager":"op","operation":"Apply","fieldsV1":{"f:spec":{"f:replicas":{}}}}]`)
	assert.Equal(t, []Holder{{Manager: "op", Applies: true}}, fields.Holders(defaultCountPath))
}

func TestAnAutoscalerIsKnownByItsNameAndItsUseOfScale(t *testing.T) {
	for manager, known := range map[string]bool{
		"kube-controller-manager": true, "k3s": true, "kubelite": true, "vpa-recommender": true, "keda": true, "keda-operator": true,
		"kubectl": false, "vpa-updater": false,
	} {
		const count = `"fieldsV1":{"f:spec":{"f:replicas":{}}}`
		fields := parse(t, `[{"manager":"`+manager+`","subresource":"scale",`+count+`},{"manager":"`+manager+`",`+count+`}]`)
		assert.Equal(t, []Holder{{Manager: manager, Scales: true, Autoscaler: known}, {Manager: manager}}, fields.Holders(defaultCountPath))
	}
}

func TestWhoHoldsACountThatIsAloneInItsParent(t *testing.T) {
	const (
		parent = `"fieldsV1":{"f:spec":{"f:size":{}}}`
		scale  = `{"manager":"hpa","subresource":"scale","fieldsV1":{"f:spec":{"f:size":{"f:replicas":{}}}}}`
	)
	path, scaler := []string{"spec", "size", "replicas"}, Holder{Manager: "hpa", Scales: true}

	created := parse(t, `[{"manager":"op",`+parent+`},`+scale+`]`)
	assert.Equal(t, []Holder{scaler}, created.Holders(path))

	applied := parse(t, `[{"manager":"op","operation":"Apply",`+parent+`},`+scale+`]`)
	assert.Equal(t, []Holder{{Manager: "op", Applies: true}, scaler}, applied.Holders(path), "the parent may be atomic")
	assert.Equal(t, []Holder{scaler}, applied.HoldersOf(CountField{Path: path, schemaKnown: true}), "the schema says that it is not")
}
