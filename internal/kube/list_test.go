package kube

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pageOf(body string) (page Page[string], err error) {
	asText := func(item []byte) (string, error) { return string(item), nil }
	err = page.read(json.NewDecoder(strings.NewReader(body)), asText)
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
