package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ListOptions select the objects of a list.
type ListOptions struct {
	LabelSelector, FieldSelector string
	// Retry repeats a page that the server refuses with Retry-After, and puts the server's message in an error.
	Retry bool
}

// List calls visit for each object that matches a label selector.
// It returns the resourceVersion from which a watch continues the list.
// visit must not block or call the server, since it runs within the time limit of the page.
func List[T any](ctx context.Context, c *Client, r Ref, selector string, visit func(*T)) (string, error) {
	version, err := c.ReadList(ctx, r, ListOptions{LabelSelector: selector, Retry: true}, Decoding(visit))
	return version, r.Permission("list").Explain(err)
}

// Decoding makes a visitor for ReadList of one that takes decoded objects.
func Decoding[T any](visit func(*T)) func([]byte) error {
	return func(data []byte) error {
		item := new(T)
		if err := json.Unmarshal(data, item); err != nil {
			return err
		}
		visit(item)
		return nil
	}
}

// ReadList pages through a list, and returns its resourceVersion. It calls visit with the JSON of each item as that
// arrives: the server limits a page by its number of items, so a whole one can be hundreds of megabytes.
func (c *Client) ReadList(ctx context.Context, r Ref, options ListOptions, visit func([]byte) error) (string, error) {
	if err := r.checkNames(); err != nil {
		return "", err
	}
	const pageSize = "500" // as in kubectl
	query := url.Values{
		"limit": {pageSize}, "labelSelector": {options.LabelSelector}, "fieldSelector": {options.FieldSelector},
	}
	var page metav1.ListMeta
	next := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, c.Timeout())
		defer cancel()
		resp, err := c.Open(ctx, Call{Path: r.Path(), Query: query})
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		page, err = readPage(json.NewDecoder(resp.Body), visit)
		return err
	}
	for {
		var err error
		if options.Retry {
			err = c.retry(ctx, next)
		} else {
			err = next(ctx)
		}
		if err != nil {
			return "", err
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		query.Set("continue", page.Continue)
	}
}

func readPage(stream *json.Decoder, visit func([]byte) error) (page metav1.ListMeta, err error) {
	if err := expect(stream, '{'); err != nil {
		return page, err
	}
	for stream.More() {
		key, err := stream.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = stream.Decode(&page)
		case key == "items":
			err = readItems(stream, visit)
		default:
			err = stream.Decode(new(json.RawMessage))
		}
		if err != nil {
			return page, err
		}
	}
	// More is also false where the stream breaks, and a part of a list must not be mistaken for all of it.
	return page, expect(stream, '}')
}

func readItems(stream *json.Decoder, visit func([]byte) error) error {
	start, err := stream.Token()
	if err != nil || start == nil {
		return err
	}
	if start != json.Delim('[') {
		return fmt.Errorf("a list has %v where its items should start", start)
	}
	for stream.More() {
		var item json.RawMessage
		if err := stream.Decode(&item); err != nil {
			return err
		}
		if err := visit(item); err != nil {
			return err
		}
	}
	return expect(stream, ']')
}

func expect(stream *json.Decoder, want json.Delim) error {
	token, err := stream.Token()
	if err != nil {
		return fmt.Errorf("cannot read a list to its end: %w", err)
	}
	if token != want {
		return fmt.Errorf("a list has %v where %v should be", token, want)
	}
	return nil
}
