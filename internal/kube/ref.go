package kube

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Ref names a collection, or one object of it. An empty Namespace means the whole cluster.
type Ref struct {
	schema.GroupVersionResource
	Namespace, Name string
}

// Resource refers to all objects of a resource.
func Resource(group, version, resource string) Ref {
	return Ref{GroupVersionResource: schema.GroupVersionResource{Group: group, Version: version, Resource: resource}}
}

// In narrows r to a namespace.
func (r Ref) In(namespace string) Ref {
	r.Namespace = namespace
	return r
}

// Named narrows r to one object.
func (r Ref) Named(name string) Ref {
	r.Name = name
	return r
}

// Permission returns the permission that a verb on r needs.
func (r Ref) Permission(verb string) Permission {
	return Permission{Verb: verb, Resource: r.GroupResource(), Namespace: r.Namespace}
}

// Path returns the URL path of what r names.
func (r Ref) Path() string {
	path := groupVersionPath(r.GroupVersion())
	if r.Namespace != "" && r.Resource != "namespaces" {
		path += "/namespaces/" + r.Namespace
	}
	return strings.TrimSuffix(path+"/"+r.Resource+"/"+r.Name, "/")
}

func groupVersionPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

// Permission is one RBAC permission. An empty Namespace means the whole cluster.
type Permission struct {
	Verb      string
	Resource  schema.GroupResource
	Namespace string
}

func (r Permission) String() string {
	if r.Namespace == "" {
		return fmt.Sprintf("%s %s across the cluster", r.Verb, r.Resource)
	}
	return fmt.Sprintf("%s %s in namespace %s", r.Verb, r.Resource, r.Namespace)
}

// Explain says which call an error came from. A 403 becomes a *MissingPermissionError.
func (r Permission) Explain(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, "NamespaceTerminating"):
		return &MissingPermissionError{Permission: r, cause: err}
	}
	return fmt.Errorf("%s: %w", r, err)
}

// MissingPermissionError is a call that the server forbade.
type MissingPermissionError struct {
	Permission Permission
	cause      error
}

func (e *MissingPermissionError) Error() string {
	return "missing the permission to " + e.Permission.String()
}

func (e *MissingPermissionError) Unwrap() error { return e.cause }
