package rights

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"replicaguard.io/replicaguard/internal/kube"
)

// Allowed asks the server whether an account, or with an empty one the present user, has a permission.
func Allowed(ctx context.Context, client *kube.Client, account string, right kube.Right) (bool, error) {
	resource, subresource, _ := strings.Cut(right.Resource.Resource, "/")
	var review authorizationv1.SubjectAccessReview
	review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: right.Verb, Group: right.Resource.Group, Resource: resource, Subresource: subresource,
		Namespace: right.Namespace,
	}
	reviews := kube.Resource(authorizationv1.GroupName, "v1", "selfsubjectaccessreviews")
	if namespace, name, ok := strings.Cut(account, "/"); ok {
		reviews.Resource = "subjectaccessreviews"
		review.Spec.User = serviceaccount.MakeUsername(namespace, name)
		review.Spec.Groups = append(serviceaccount.MakeGroupNames(namespace), "system:authenticated")
	}
	err := client.Create(ctx, reviews, &review, &review)
	return review.Status.Allowed, err
}
