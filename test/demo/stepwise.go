package main

import (
	"context"
	"fmt"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"

	"replicaguard.io/replicaguard/test/cluster"
)

const releasedImage = "example.invalid/app:2"

// pass is what the stepwise operator read, and what it then wrote. It wrote nothing if it was done.
type pass struct{ read, wrote string }

// mendOne is the whole stepwise operator: it mends one difference, the count first, as Kubebuilder's tutorial does.
func mendOne(ctx context.Context, deployments appsclient.DeploymentInterface, name string) (pass, error) {
	live, err := deployments.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return pass{}, err
	}
	p := pass{read: describe(*live.Spec.Replicas, cluster.Image(live))}
	switch {
	case *live.Spec.Replicas != hardCoded:
		live.Spec.Replicas, p.wrote = new(int32(hardCoded)), fmt.Sprintf("replicas: %d", hardCoded)
	case cluster.Image(live) != releasedImage:
		live.Spec.Template.Spec.Containers[0].Image, p.wrote = releasedImage, "image: "+path.Base(releasedImage)
	default:
		return p, nil
	}
	_, err = deployments.Update(ctx, live, metav1.UpdateOptions{})
	return p, err
}

func describe(count int32, image string) string {
	return fmt.Sprintf("%d replicas of %s", count, path.Base(image))
}
