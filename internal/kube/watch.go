package kube

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// Watch follows a collection from options.ResourceVersion, with bookmarks. decode gets the JSON of each object.
func (c *Client) Watch(
	ctx context.Context, r Ref, options metav1.ListOptions, decode func([]byte) (runtime.Object, error),
) (watch.Interface, error) {
	query := url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"},
		"resourceVersion": {options.ResourceVersion}, "fieldSelector": {options.FieldSelector},
	}
	if options.TimeoutSeconds != nil {
		query.Set("timeoutSeconds", strconv.FormatInt(*options.TimeoutSeconds, 10))
	}
	resp, err := c.Open(ctx, Call{Path: r.Path(), Query: query}) //nolint:bodyclose // the watcher closes it
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(eventDecoder{resp.Body, json.NewDecoder(resp.Body), decode}, reporter), nil
}

type eventDecoder struct {
	body   io.Closer
	stream *json.Decoder
	decode func([]byte) (runtime.Object, error)
}

func (d eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType
		Object json.RawMessage
	}
	if err := d.stream.Decode(&event); err != nil {
		return "", nil, err
	}
	if event.Type == watch.Error {
		status := &metav1.Status{}
		return event.Type, status, json.Unmarshal(event.Object, status)
	}
	object, err := d.decode(event.Object)
	return event.Type, object, err
}

func (d eventDecoder) Close() { _ = d.body.Close() }
