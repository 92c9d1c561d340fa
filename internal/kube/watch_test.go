package kube

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

func TestAWatchDeliversObjectsAndThenTheServersError(t *testing.T) {
	s := serve(t, reply{body: `{"type":"ADDED","object":{"metadata":{"name":"web"}}}
		{"type":"ERROR","object":{"status":"Failure","reason":"Expired","code":410}}`})
	decode := func(data []byte) (runtime.Object, error) {
		object := &metav1.PartialObjectMetadata{}
		return object, json.Unmarshal(data, object)
	}

	watcher, err := s.Watch(t.Context(), pods, metav1.ListOptions{ResourceVersion: "7"}, decode)
	require.NoError(t, err)
	defer watcher.Stop()

	added, failed := <-watcher.ResultChan(), <-watcher.ResultChan()
	assert.Equal(t, "7", s.requests[0].URL.Query().Get("resourceVersion"))
	assert.Equal(t, "web", added.Object.(metav1.Object).GetName())
	assert.Equal(t, watch.Error, failed.Type)
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(failed.Object)))
}
