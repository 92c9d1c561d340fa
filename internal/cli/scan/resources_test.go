package scan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/kube"
)

func TestResourcesAreSpelledAsForKubectl(t *testing.T) {
	var served []kube.Served
	for _, r := range []metav1.APIResource{
		{Version: "v1", Name: "services", Kind: "Service", ShortNames: []string{"svc", "pool"}, Categories: []string{"all"}},
		{Group: "serving.knative.dev", Version: "v1", Name: "services", Kind: "Service", Categories: []string{"all"}},
		{Group: "example.com", Version: "v2", Name: "pools", SingularName: "pool", Kind: "WorkerPool"},
		{Group: "example.com", Version: "v1", Name: "pools", SingularName: "pool", Kind: "WorkerPool"},
	} {
		r.Verbs = []string{"watch"}
		served = append(served, kube.Served{Ref: kube.Resource(r.Group, r.Version, r.Name), Kind: r.Kind, API: r})
	}
	for written, want := range map[string][]kube.Served{
		"services": served[:1], "service": served[:1], "Service": served[:1], "svc": served[:1], "services.v1.": served[:1],
		"services.serving.knative.dev": served[1:2], "Service.serving": served[1:2],
		"pool": served[2:3], "WorkerPool.example.com": served[2:3], "pools.v1.example.com": served[3:],
		"all": served[:2],
		"":    nil, "pools.v3.example.com": nil, "svc.apps": nil, "services/web": nil,
	} {
		assert.ElementsMatch(t, want, matchResources(served, written), written)
	}
}
