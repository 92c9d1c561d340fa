package guards

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// Guard is a gateway, or an operator with a sidecar, with all its replicas.
type Guard struct {
	// ID is the workload that it runs in, or the pod if that has no controller.
	ID      guard.Workload
	Gateway bool
	// Replicas are sorted with the newest first.
	Replicas []Replica
	// Record is nil if it has none that can be read.
	Record *guard.Record
	// Fault is nil unless its workload or its pods show that it cannot be guarding.
	Fault *Fault
	// Settings is nil for a gateway, and for a sidecar whose settings cannot be read back.
	Settings *guard.Settings

	client    *kube.Client
	inventory guard.Inventory
	// unguarded are the workload's pods that have no guard.
	unguarded []*corev1.Pod
	// account is that of its pods, as NAMESPACE/NAME.
	account string
}

// Replica is one pod that runs replicaguard.
type Replica struct {
	Pod       *corev1.Pod
	Container corev1.Container
	AdminPort int32
}

func (g *Guard) String() string {
	if g.Gateway {
		return "gateway " + g.ID.Title()
	}
	return "sidecar of " + g.ID.Title()
}

// Found is the outcome of a Search.
type Found struct {
	Guards []*Guard
	// RecordsErr says why the records could not be read, so that a lost guard would not be among the Guards.
	RecordsErr error
}

// Find is Search for a caller that has no use for lost guards.
func Find(ctx context.Context, client *kube.Client, namespace, name string) ([]*Guard, error) {
	found, err := Search(ctx, client, namespace, name)
	return slices.DeleteFunc(found.Guards, func(g *Guard) bool { return len(g.Replicas) == 0 }), err
}

// Gateways finds those that may be behind a host: in the namespace of a Service's name, or else in all.
func Gateways(ctx context.Context, client *kube.Client, host string) ([]*Guard, error) {
	found, err := Find(ctx, client, ServiceNamespace(host), "")
	return slices.DeleteFunc(found, func(g *Guard) bool { return !g.Gateway }), err
}

// ServiceNamespace is empty for a host that is not a Service's name.
func ServiceNamespace(host string) string {
	if parts := strings.Split(host, "."); len(parts) > 2 && parts[2] == "svc" {
		return parts[1]
	}
	return ""
}

// Search lists the guards of a namespace, or of all if it is empty, by their pods and their objects.
// A name that is not empty narrows that to one workload or one pod, given as NAME or KIND/NAME.
func Search(ctx context.Context, client *kube.Client, namespace, name string) (Found, error) {
	if id, err := guard.ParseWorkload(name); err == nil && strings.Count(name, "/") == 1 {
		name = id.String()
	}
	s := search{client: client, namespace: namespace, name: name, guards: map[guard.Workload]*Guard{}}
	if err := s.addPods(ctx); err != nil {
		return Found{}, err
	}
	found := Found{RecordsErr: errors.Join(s.addRecords(ctx), s.addObjects(ctx))}
	for id, g := range s.guards {
		slices.SortStableFunc(g.Replicas, func(a, b Replica) int {
			return b.Pod.CreationTimestamp.Compare(a.Pod.CreationTimestamp.Time)
		})
		g.unguarded = s.unguarded[id]
		if g.examine(ctx) {
			found.Guards = append(found.Guards, g)
		}
	}
	slices.SortFunc(found.Guards, func(a, b *Guard) int { return a.ID.Compare(b.ID) })
	return found, nil
}

// search gathers the pods, the record and the other objects of each guard.
type search struct {
	client          *kube.Client
	namespace, name string
	guards          map[guard.Workload]*Guard
	unguarded       map[guard.Workload][]*corev1.Pod
}

func (s *search) isNamed(id guard.Workload) bool {
	return s.name == "" || s.name == id.String() || s.name == id.Name
}

func (s *search) wants(id guard.Workload) bool {
	inNamespace := s.namespace == metav1.NamespaceAll || s.namespace == id.Namespace
	return inNamespace && s.isNamed(id) || s.guards[id] != nil
}

func (s *search) guardOf(id guard.Workload) *Guard {
	if s.guards[id] == nil {
		s.guards[id] = &Guard{ID: id, client: s.client}
	}
	return s.guards[id]
}

func (s *search) addPods(ctx context.Context) error {
	s.unguarded = map[guard.Workload][]*corev1.Pod{}
	_, err := kube.List(ctx, s.client, guard.Pods.In(s.namespace), "", func(pod *corev1.Pod) {
		id := guard.WorkloadOf(pod)
		container, port, isReplica := guard.ServerContainer(pod.Spec)
		switch {
		case !guard.IsActive(pod):
		case !isReplica:
			// These are most pods of a cluster, so only what is read later is kept.
			brief := &corev1.Pod{}
			brief.Name = pod.Name
			brief.Annotations = map[string]string{guard.RestartedAt: pod.Annotations[guard.RestartedAt]}
			s.unguarded[id] = append(s.unguarded[id], brief)
		case s.isNamed(id) || s.isNamed(guard.Workload{Kind: "Pod", Name: pod.Name}):
			g := s.guardOf(id)
			g.Gateway, g.account = guard.IsGateway(pod.Labels), guard.Account(pod.Namespace, pod.Spec)
			g.Replicas = append(g.Replicas, Replica{Pod: pod, Container: container, AdminPort: port})
		}
	})
	return err
}

func (s *search) addRecords(ctx context.Context) error {
	_, err := kube.List(ctx, s.client, guard.ConfigMaps.In(s.namespace), guard.RecordLabel, func(r *guard.Record) {
		id, isRecord := guard.WorkloadOfRecord(r.Namespace, r.Name)
		if isRecord && r.DeletionTimestamp == nil && s.wants(id) {
			s.guardOf(id).Record = r
		}
	})
	return err
}

func (s *search) addObjects(ctx context.Context) error {
	all, err := guard.ListObjects(ctx, s.client, s.namespace)
	// A policy that could not be listed is not known to be gone.
	all.AdmissionForbidden = all.AdmissionForbidden || err != nil
	byGuard := map[*Guard]guard.Objects{}
	for _, o := range all.Objects {
		id, isAdded := o.Workload()
		if isAdded && !o.IsRecord() && o.DeletionTimestamp == nil && s.wants(id) {
			g := s.guardOf(id)
			byGuard[g] = append(byGuard[g], o)
		}
	}
	for _, g := range s.guards {
		g.inventory = all
		g.inventory.Objects = byGuard[g]
	}
	return err
}

// ServicesOf names the Services of a namespace that select pods with some labels.
func ServicesOf(ctx context.Context, client *kube.Client, namespace string, pod labels.Set) ([]string, error) {
	var names []string
	_, err := kube.List(ctx, client, kube.Resource("", "v1", "services").In(namespace), "", func(s *corev1.Service) {
		if len(s.Spec.Selector) > 0 && labels.SelectorFromSet(s.Spec.Selector).Matches(pod) {
			names = append(names, s.Name)
		}
	})
	return names, err
}
