package ownership

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestWhereACRDKeepsItsCount(t *testing.T) {
	var definition crd
	require.NoError(t, json.Unmarshal([]byte(`{"spec":{"names":{"kind":"Widget"},"versions":[
		{"name":"v1","subresources":{"scale":{"specReplicasPath":".spec.count"}}},
		{"name":"v2","subresources":{"scale":{"specReplicasPath":".spec.size.count"}},
		 "schema":{"openAPIV3Schema":{"properties":{"spec":{"properties":{"size":{"x-kubernetes-map-type":"atomic"}}}}}}},
		{"name":"v3"}]}}`), &definition))
	for version, want := range map[string]scalable{
		"v1": {kind: "Widget", CountField: CountField{[]string{"spec", "count"}, nil, true}},
		"v2": {kind: "Widget", CountField: CountField{[]string{"spec", "size", "count"}, []string{"spec", "size"}, true}},
		"v3": {kind: "Widget", CountField: CountField{[]string{"spec", "count"}, nil, true}},
		// Any caller can name any version, so one that does not exist must leave nothing to remember.
		"v4": {},
	} {
		assert.Equal(t, want, definition.scalable(version), version)
	}
}

func TestWhatMayScale(t *testing.T) {
	for resource, want := range map[string]bool{
		"deployments.apps": true, "replicationcontrollers": true, "widgets.example.com": true, "gateways.gateway.networking.k8s.io": true,
		"daemonsets.apps": false, "configmaps": false, "leases.coordination.k8s.io": false,
	} {
		assert.Equal(t, want, mayScale(schema.ParseGroupResource(resource)), resource)
	}
}
