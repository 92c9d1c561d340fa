package kube

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type textPage struct {
	metav1.ListMeta
	Items []string
}

func pageOf(body string) (page textPage, err error) {
	page.ListMeta, err = readPage(json.NewDecoder(strings.NewReader(body)), func(item []byte) error {
		page.Items = append(page.Items, string(item))
		return nil
	})
	return page, err
}

// A list of custom resources has its metadata after its items.
const twoItems = `{"apiVersion":"v1","items":[{"a":[1]},{}],"metadata":{"continue":"next","resourceVersion":"7"}}`

func TestAPageIsReadItemByItem(t *testing.T) {
	page, err := pageOf(twoItems)
	require.NoError(t, err)
	assert.Equal(t, []string{`{"a":[1]}`, `{}`}, page.Items)
	assert.Equal(t, "next", page.Continue)
	assert.Equal(t, "7", page.ResourceVersion)

	page, err = pageOf(`{"items":null}`)
	require.NoError(t, err)
	assert.Empty(t, page.Items)
}

func TestAPageThatIsCutShortOrIsNoListFails(t *testing.T) {
	bodies := []string{`[]`, `{"items":{}}`, `<html>`}
	for length := range len(twoItems) {
		bodies = append(bodies, twoItems[:length])
	}
	for _, body := range bodies {
		_, err := pageOf(body)
		assert.Error(t, err, body)
	}
}

func TestListFollowsPagesAndRepeatsOnlyTheOneThatWasRefused(t *testing.T) {
	s := serve(t,
		reply{body: `{"items":[{"name":"a"}],"metadata":{"continue":"next"}}`},
		tooManyRequests,
		reply{body: `{"items":[{"name":"b"}],"metadata":{"resourceVersion":"7"}}`})
	var names []string

	version, err := List(t.Context(), s.Client, pods, "app=web", func(item *struct{ Name string }) {
		names = append(names, item.Name)
	})

	require.NoError(t, err)
	assert.Equal(t, "7", version)
	assert.Equal(t, []string{"a", "b"}, names)
	for i, token := range []string{"", "next", "next"} {
		assert.Equal(t, token, s.requests[i].URL.Query().Get("continue"))
		assert.Equal(t, "app=web", s.requests[i].URL.Query().Get("labelSelector"))
	}
}

func TestReadListReturnsARefusalAtOnceUnlessAskedToRetry(t *testing.T) {
	_, err := serve(t, tooManyRequests).ReadList(t.Context(), pods, ListOptions{}, nil)
	assert.True(t, Refused(err, http.StatusTooManyRequests), err)
}
