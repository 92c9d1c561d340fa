package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
)

// count returns the replica count of "web" as the operator sees it.
func (c *client) count(ctx context.Context) (string, error) {
	web, err := c.deployments.Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	count, _, err := unstructured.NestedInt64(web.Object, "spec", "replicas")
	return fmt.Sprint(count), err
}

// scale asks for one replica through the scale subresource.
func (c *client) scale(ctx context.Context) error {
	patch := []byte(`{"spec":{"replicas":1}}`)
	_, err := c.deployments.Patch(ctx, "web", types.MergePatchType, patch, metav1.PatchOptions{}, "scale")
	return err
}

// touch writes as a fixed operator does: it leaves the count as it has read it.
func (c *client) touch(ctx context.Context, note string) error {
	web, err := c.deployments.Get(ctx, "web", metav1.GetOptions{})
	if err != nil {
		return err
	}
	web.SetLabels(map[string]string{"note": note})
	_, err = c.deployments.Update(ctx, web, metav1.UpdateOptions{})
	return err
}
