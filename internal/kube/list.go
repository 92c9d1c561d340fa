package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PageSize is kubectl's.
const PageSize = "500"

// Page is one page of a list.
type Page[T any] struct {
	metav1.ListMeta
	Items []T
}

// ReadPage decodes each item as it arrives. The server limits a page by its number of items,
// so its JSON can be hundreds of megabytes, where little of that is of use to the caller.
func ReadPage[T any](ctx context.Context, c *Client, call Call, decode func([]byte) (T, error)) (Page[T], error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout())
	defer cancel()
	var page Page[T]
	resp, err := c.Open(ctx, call)
	if err != nil {
		return page, err
	}
	defer func() { _ = resp.Body.Close() }()
	err = page.read(json.NewDecoder(resp.Body), decode)
	return page, err
}

func (p *Page[T]) read(stream *json.Decoder, decode func([]byte) (T, error)) error {
	if err := expect(stream, '{'); err != nil {
		return err
	}
	for stream.More() {
		key, err := stream.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = stream.Decode(&p.ListMeta)
		case key == "items":
			err = p.readItems(stream, decode)
		default:
			err = stream.Decode(new(json.RawMessage))
		}
		if err != nil {
			return err
		}
	}
	// More is also false where the stream breaks, and a part of a list must not pass for all of it.
	return expect(stream, '}')
}

func (p *Page[T]) readItems(stream *json.Decoder, decode func([]byte) (T, error)) error {
	start, err := stream.Token()
	if err != nil || start == nil {
		return err
	}
	if start != json.Delim('[') {
		return fmt.Errorf("a list has %v where its items should start", start)
	}
	for stream.More() {
		var raw json.RawMessage
		if err := stream.Decode(&raw); err != nil {
			return err
		}
		item, err := decode(raw)
		if err != nil {
			return err
		}
		p.Items = append(p.Items, item)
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

// List calls visit for each object that matches a label selector, holding one page at a time.
// It returns the resourceVersion from which a watch continues the list.
func List[T any](ctx context.Context, c *Client, r Ref, selector string, visit func(*T)) (string, error) {
	if err := r.checkNames(); err != nil {
		return "", r.Right("list").Explain(err)
	}
	decode := func(data []byte) (*T, error) {
		item := new(T)
		return item, json.Unmarshal(data, item)
	}
	query := url.Values{"limit": {PageSize}, "labelSelector": {selector}}
	for {
		var page Page[*T]
		err := c.retry(ctx, func(ctx context.Context) (err error) {
			page, err = ReadPage(ctx, c, Call{Path: r.Path(), Query: query}, decode)
			return err
		})
		if err != nil {
			return "", r.Right("list").Explain(err)
		}
		for _, item := range page.Items {
			visit(item)
		}
		if page.Continue == "" {
			return page.ResourceVersion, nil
		}
		query.Set("continue", page.Continue)
	}
}
