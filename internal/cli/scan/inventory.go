package scan

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// maxPrograms bounds the workloads that are kept as possible operators.
const maxPrograms = 5000

// program is a Deployment, StatefulSet or DaemonSet that may be an operator.
type program struct {
	Operator
	// names are what it may call itself in a field manager or a label.
	names       []string
	permissions permissions
}

// inventory is what could be read of the cluster's possible operators.
type inventory struct {
	programs []*program
	// rbacErr and listErr say why there may be more permissions, or more programs.
	rbacErr, listErr error
}

func (inv *inventory) complete() bool { return inv.rbacErr == nil && inv.listErr == nil }

// couldWrite is false only if a workload is known to write no subject.
func (inv *inventory) couldWrite(workload guard.Workload, subjects []subject) bool {
	return !inv.complete() || slices.ContainsFunc(inv.programs, func(p *program) bool {
		return p.id() == workload && slices.ContainsFunc(subjects, p.permissions.mayWrite)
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
		ServiceAccount: cmp.Or(pod.ServiceAccountName, "default"), DeployedBy: guards.DeployerOf(&o.Metadata),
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
		if plain := plainName(name); plain != "" {
			p.names = append(p.names, plain)
		}
	}
	return p
}

var separators = strings.NewReplacer("-", "", "_", "", ".", "")

func plainName(name string) string { return separators.Replace(strings.ToLower(name)) }

// readInventory looks in all namespaces, since an operator seldom runs beside its workloads.
func (s *scanner) readInventory(ctx context.Context, subjects []subject) *inventory {
	bindings, rbacErr := s.readBindings(ctx, subjects)
	inv := &inventory{rbacErr: rbacErr}
	for _, kind := range guard.WorkloadKinds {
		err := s.inAllNamespaces(func(namespace string) error {
			ref := guard.Workload{Namespace: namespace, Kind: kind}.Ref()
			_, err := s.list(ctx, ref, "", kube.Decoding(func(o *podOwner) {
				if o.Spec.Replicas == nil || *o.Spec.Replicas > 0 {
					inv.add(o.program(kind), bindings)
				}
			}))
			return err
		})
		inv.listErr = cmp.Or(inv.listErr, err)
	}
	return inv
}

func (inv *inventory) add(p *program, b bindings) {
	p.permissions = b.of(p.Namespace, p.ServiceAccount)
	switch {
	case inv.rbacErr == nil && len(p.permissions) == 0:
	case len(inv.programs) == maxPrograms:
		inv.listErr = fmt.Errorf("more than %d workloads could be one", maxPrograms)
	default:
		inv.programs = append(inv.programs, p)
	}
}
