package guards

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/cli/installed"
	"replicaguard.io/replicaguard/internal/cli/workload"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// adminPortName marks the container of a sidecar and of a gateway alike.
const adminPortName = "rg-admin"

// Guard is a gateway, or an operator with a sidecar, with all its replicas.
type Guard struct {
	Namespace string
	// Workload is KIND/NAME in lower case.
	Workload string
	Gateway  bool
	// Replicas are sorted with the newest first.
	Replicas []Replica
	// Record is nil if it has none that can be read.
	Record *guard.Record
	// Fault is nil unless its workload or its pods show that it cannot be guarding.
	Fault *Fault
	// Settings is nil for a gateway, and for a sidecar whose settings cannot be read back.
	Settings *inject.Settings
	// inventory has the objects that came with it, and unguarded the workload's pods that have no guard.
	inventory installed.Inventory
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
		return "gateway " + g.Workload + " in " + g.Namespace
	}
	return "sidecar of " + g.Workload + " in " + g.Namespace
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

// Search lists the guards of a namespace, or of all if it is empty, by their pods and their objects.
// A name that is not empty narrows that to one workload or one pod, given as NAME or KIND/NAME.
func Search(ctx context.Context, client *kube.Client, namespace, name string) (Found, error) {
	if id, err := guard.ParseWorkload(name); err == nil && strings.Count(name, "/") == 1 {
		name = id.String()
	}
	s := search{namespace: namespace, name: name, byWorkload: map[workloadKey]*Guard{}}
	if err := s.addPods(ctx, client); err != nil {
		return Found{}, err
	}
	found := Found{RecordsErr: errors.Join(s.addRecords(ctx, client), s.addObjects(ctx, client))}
	for key, g := range s.byWorkload {
		slices.SortStableFunc(g.Replicas, func(a, b Replica) int {
			return b.Pod.CreationTimestamp.Compare(a.Pod.CreationTimestamp.Time)
		})
		g.unguarded = s.unguarded[key]
		if g.examine(ctx, client) {
			found.Guards = append(found.Guards, g)
		}
	}
	slices.SortFunc(found.Guards, func(a, b *Guard) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
	})
	return found, nil
}

type workloadKey struct{ namespace, workload string }

// search gathers the traces of each guard.
type search struct {
	namespace, name string
	byWorkload      map[workloadKey]*Guard
	unguarded       map[workloadKey][]*corev1.Pod
}

func (s *search) guardOf(key workloadKey) *Guard {
	if s.byWorkload[key] == nil {
		s.byWorkload[key] = &Guard{Namespace: key.namespace, Workload: key.workload}
	}
	return s.byWorkload[key]
}

// wanted returns the guard of a workload, or nil if the search is not for it.
func (s *search) wanted(id guard.Workload) *Guard {
	key := workloadKey{id.Namespace, id.String()}
	inNamespace := s.namespace == metav1.NamespaceAll || s.namespace == id.Namespace
	if inNamespace && isNamed(key.workload, s.name) || s.byWorkload[key] != nil {
		return s.guardOf(key)
	}
	return nil
}

func (s *search) addPods(ctx context.Context, client *kube.Client) error {
	s.unguarded = map[workloadKey][]*corev1.Pod{}
	_, err := kube.List(ctx, client, workload.Pods.In(s.namespace), "", func(pod *corev1.Pod) {
		key := workloadKey{pod.Namespace, WorkloadOf(pod)}
		replica, isReplica := replicaIn(pod)
		switch {
		case isReplica && (isNamed(key.workload, s.name) || isNamed("pod/"+pod.Name, s.name)):
			g := s.guardOf(key)
			g.Gateway, g.account = IsGateway(pod.Labels), workload.Account(pod.Namespace, pod.Spec)
			g.Replicas = append(g.Replicas, replica)
		case !isReplica && Alive(pod):
			// These are most pods of a cluster, so only what is read later is kept.
			brief := &corev1.Pod{}
			brief.Name = pod.Name
			metav1.SetMetaDataAnnotation(&brief.ObjectMeta, workload.RestartedAt, pod.Annotations[workload.RestartedAt])
			s.unguarded[key] = append(s.unguarded[key], brief)
		}
	})
	return err
}

func (s *search) addRecords(ctx context.Context, client *kube.Client) error {
	_, err := kube.List(ctx, client, guard.ConfigMaps.In(s.namespace), guard.RecordLabel, func(r *guard.Record) {
		id, isRecord := guard.WorkloadOfRecord(r.Namespace, r.Name)
		if !isRecord || r.DeletionTimestamp != nil {
			return
		}
		if g := s.wanted(id); g != nil {
			g.Record = r
		}
	})
	return err
}

func (s *search) addObjects(ctx context.Context, client *kube.Client) error {
	all, err := installed.List(ctx, client, s.namespace)
	// A policy that could not be listed is not known to be gone.
	all.HidesAdmission = all.HidesAdmission || err != nil
	byGuard := map[*Guard]installed.Objects{}
	for _, o := range all.Objects {
		id, isAdded := o.Workload()
		if !isAdded || o.IsRecord() || o.DeletionTimestamp != nil {
			continue
		}
		if g := s.wanted(id); g != nil {
			byGuard[g] = append(byGuard[g], o)
		}
	}
	for _, g := range s.byWorkload {
		g.inventory = all
		g.inventory.Objects = byGuard[g]
	}
	return err
}

func isNamed(workload, name string) bool {
	_, short, _ := strings.Cut(workload, "/")
	return name == "" || name == workload || name == short
}

// IsGateway tells from a pod's labels whether it is a gateway's.
func IsGateway(labels map[string]string) bool {
	return labels["app.kubernetes.io/name"] == "replicaguard"
}

// Gateways finds those that may be behind a host: in the namespace of a Service's name, or else in all.
func Gateways(ctx context.Context, client *kube.Client, host string) ([]*Guard, error) {
	found, err := Find(ctx, client, ServiceNamespace(host), "")
	return slices.DeleteFunc(found, func(g *Guard) bool { return !g.Gateway }), err
}

// ServiceNamespace is empty for a host that is not a Service's name.
func ServiceNamespace(host string) string {
	if labels := strings.Split(host, "."); len(labels) > 2 && labels[2] == "svc" {
		return labels[1]
	}
	return ""
}

// Alive reports whether a pod is running or on its way to that.
func Alive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func replicaIn(pod *corev1.Pod) (Replica, bool) {
	container, port, ok := guardIn(pod.Spec)
	return Replica{Pod: pod, Container: container, AdminPort: port}, ok && Alive(pod)
}

func guardIn(pod corev1.PodSpec) (_ corev1.Container, adminPort int32, found bool) {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, port := range container.Ports {
			if port.Name == adminPortName {
				return container, port.ContainerPort, true
			}
		}
	}
	return corev1.Container{}, 0, false
}

// WorkloadOf names what a pod belongs to, as KIND/NAME in lower case. A Deployment's name is
// read off its ReplicaSet's, which takes no further right.
func WorkloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "pod/" + pod.Name
	}
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"]); ok && owner.Kind == "ReplicaSet" {
		return "deployment/" + name
	}
	return strings.ToLower(owner.Kind) + "/" + owner.Name
}
