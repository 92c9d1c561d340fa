package scan

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/deployer"
	"replicaguard.io/replicaguard/internal/guard"
)

// mostPrograms bounds the workloads that are kept as possible operators.
const mostPrograms = 5000

// program is a Deployment, StatefulSet or DaemonSet that may be an operator.
type program struct {
	Operator
	// names are what it may call itself in a field manager or a label.
	names  []string
	rights rights
}

// directory is what could be read of the cluster's possible operators.
type directory struct {
	programs []*program
	bindings bindings
	// rbacErr and listErr say why there may be more rights, or more programs.
	rbacErr, listErr error
}

func (d *directory) complete() bool { return d.rbacErr == nil && d.listErr == nil }

// couldWrite is false only if a workload, given as KIND/NAME in lower case, is known to write no subject.
func (d *directory) couldWrite(namespace, workload string, subjects []subject) bool {
	return !d.complete() || slices.ContainsFunc(d.programs, func(p *program) bool {
		return p.Namespace == namespace && p.id().String() == workload && slices.ContainsFunc(subjects, p.rights.mayWrite)
	})
}

// podOwner is the little that is decoded of a Deployment, StatefulSet or DaemonSet.
type podOwner struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Replicas *int32
		Template struct {
			Spec struct {
				ServiceAccountName string
				Containers         []struct {
					Image   string
					Command []string
				}
			}
		}
	}
}

func (o *podOwner) program(kind string) *program {
	pod := o.Spec.Template.Spec
	p := &program{Operator: Operator{
		Namespace: o.Metadata.Namespace, Kind: kind, Name: o.Metadata.Name,
		ServiceAccount: cmp.Or(pod.ServiceAccountName, "default"), DeployedBy: deployer.Of(&o.Metadata),
	}}
	names := []string{p.Name, o.Metadata.Labels["app.kubernetes.io/name"]}
	for _, container := range pod.Containers {
		// A field manager is named after its program, unless the code says otherwise.
		if len(container.Command) > 0 {
			names = append(names, path.Base(container.Command[0]))
		}
		image, _, _ := strings.Cut(container.Image, "@")
		image, _, _ = strings.Cut(path.Base(image), ":")
		names = append(names, image)
	}
	for _, name := range names {
		if name = plainName(name); name != "" && !slices.Contains(p.names, name) {
			p.names = append(p.names, name)
		}
	}
	return p
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "")

func plainName(name string) string { return separators.Replace(strings.ToLower(name)) }

// readDirectory looks in all namespaces, since an operator seldom runs beside its workloads.
func (s *scanner) readDirectory(ctx context.Context, subjects []subject) *directory {
	d := &directory{}
	d.bindings, d.rbacErr = s.readBindings(ctx, subjects)
	for _, kind := range guard.WorkloadKinds {
		err := s.everywhere(func(namespace string) error {
			_, err := list(ctx, s, guard.Workload{Namespace: namespace, Kind: kind}.Ref(), func(o *podOwner) {
				if o.Spec.Replicas == nil || *o.Spec.Replicas > 0 {
					d.add(o.program(kind))
				}
			})
			return err
		})
		d.listErr = cmp.Or(d.listErr, err)
	}
	return d
}

func (d *directory) add(p *program) {
	p.rights = d.bindings.of(p.Namespace, p.ServiceAccount)
	switch {
	case d.rbacErr == nil && len(p.rights) == 0:
	case len(d.programs) == mostPrograms:
		d.listErr = fmt.Errorf("more than %d workloads could be one", mostPrograms)
	default:
		d.programs = append(d.programs, p)
	}
}

// everywhere reads all namespaces, or else the scanned one. Its error says why it could not read all.
func (s *scanner) everywhere(read func(namespace string) error) error {
	err := read("")
	if apierrors.IsForbidden(err) && s.Namespace != "" {
		return cmp.Or(read(s.Namespace), err)
	}
	return err
}
