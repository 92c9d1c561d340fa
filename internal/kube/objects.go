package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The calls in this file send no operator's body. So unlike Read they may be repeated when the
// server asks for that, and their errors may hold the server's message, which can quote the body.

const maxTries = 10

func (c *Client) call(ctx context.Context, call Call, into any) error {
	return c.retry(ctx, func(ctx context.Context) error {
		body, _, err := c.Read(ctx, call)
		if err != nil || into == nil {
			return err
		}
		return json.Unmarshal(body, into)
	})
}

// retry repeats a request for as long as the server refuses it with Retry-After.
func (c *Client) retry(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout())
	defer cancel()
	for try := 1; ; try++ {
		err := request(ctx)
		refusal, refused := errors.AsType[*RefusalError](err)
		if !refused {
			return err
		}
		seconds, err := strconv.Atoi(refusal.header.Get("Retry-After"))
		if err != nil || try == maxTries {
			return WithServerMessage(refusal)
		}
		select {
		case <-ctx.Done():
			return WithServerMessage(refusal)
		case <-time.After(time.Duration(seconds) * time.Second):
		}
	}
}

// WithServerMessage gives a refusal the server's message, where it has one. Other errors stay as they are.
func WithServerMessage(err error) error {
	if refusal, ok := errors.AsType[*RefusalError](err); ok && refusal.Status().Message != "" {
		return &apierrors.StatusError{ErrStatus: refusal.Status()}
	}
	return err
}

// checkNames refuses a name that would lead to another path. Names come from other objects too.
func (r Ref) checkNames() error {
	for _, segment := range []string{r.Namespace, r.Name} {
		if len(content.IsPathSegmentName(segment)) > 0 {
			return fmt.Errorf("%q can be the name of no object", segment)
		}
	}
	return nil
}

// Get reads one object. into may be nil.
func (c *Client) Get(ctx context.Context, r Ref, into any) error {
	return c.callOn(ctx, "get", r, Call{}, into)
}

// Create posts an object. into may be nil.
func (c *Client) Create(ctx context.Context, r Ref, object, into any) error {
	return c.send(ctx, "create", r, Call{Method: http.MethodPost, ContentType: "application/json"}, object, into)
}

// Patch sends a merge patch.
func (c *Client) Patch(ctx context.Context, r Ref, patch any) error {
	return c.send(ctx, "patch", r, patchCall(types.MergePatchType), patch, nil)
}

func patchCall(patchType types.PatchType) Call {
	return Call{Method: http.MethodPatch, ContentType: string(patchType)}
}

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value,omitempty"`
}

// Edit sends a JSON patch. into may be nil.
func (c *Client) Edit(ctx context.Context, r Ref, patch []Operation, into any) error {
	return c.send(ctx, "patch", r, patchCall(types.JSONPatchType), patch, into)
}

// Apply is a forced server-side apply. RBAC can allow it for one name, even where it creates the object.
func (c *Client) Apply(ctx context.Context, r Ref, manager string, object any) error {
	call := patchCall(types.ApplyYAMLPatchType)
	call.Query = url.Values{"fieldManager": {manager}, "force": {"true"}}
	return c.send(ctx, "patch", r, call, object, nil)
}

// Delete deletes an object, if it exists.
func (c *Client) Delete(ctx context.Context, r Ref) error {
	var options metav1.DeleteOptions
	if c.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	call := Call{Method: http.MethodDelete, ContentType: "application/json"}
	if err := c.send(ctx, "delete", r, call, options, nil); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// DryRun returns a client whose writes the server checks and does not store.
func (c *Client) DryRun() *Client {
	dry := *c
	dry.dryRun = true
	return &dry
}

func (c *Client) send(ctx context.Context, verb string, r Ref, call Call, body, into any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	call.Body = encoded
	if c.dryRun {
		query := url.Values{"dryRun": {metav1.DryRunAll}}
		maps.Copy(query, call.Query)
		call.Query = query
	}
	return c.callOn(ctx, verb, r, call, into)
}

func (c *Client) callOn(ctx context.Context, verb string, r Ref, call Call, into any) error {
	err := r.checkNames()
	if err == nil {
		call.Path = r.Path()
		err = c.call(ctx, call, into)
	}
	return r.Permission(verb).Explain(err)
}
