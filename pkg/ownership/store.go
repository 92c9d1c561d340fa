package ownership

import (
	"maps"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// watched carries an autoscaler through client-go's reflector.
type watched struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	autoscaler *Autoscaler // nil if the object owns no count
}

func (w *watched) DeepCopyObject() runtime.Object { return new(*w) }

func (w *watched) name() types.NamespacedName {
	return types.NamespacedName{Namespace: w.Namespace, Name: w.Name}
}

// store holds the autoscalers of one source. A reflector writes to it, and so does Tracker.Refresh, which may be
// ahead of the watch or behind it. The later resourceVersion wins.
type store struct {
	index    *index
	options  Options
	replaced func()

	mu     sync.Mutex
	byName map[types.NamespacedName]*Autoscaler
	// version is how far the reflector has come.
	version uint64
	// ahead holds the later versions at which refreshes have read one name, or with no name a whole namespace.
	ahead map[types.NamespacedName]uint64
}

func newStore(index *index, options Options, replaced func()) *store {
	return &store{
		index: index, options: options, replaced: replaced,
		byName: map[types.NamespacedName]*Autoscaler{}, ahead: map[types.NamespacedName]uint64{},
	}
}

func parseVersion(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64) // with none, a refresh never wins
	return version
}

// set records what a name held at a version, unless something later is known of it.
func (s *store) set(name types.NamespacedName, current *Autoscaler, version uint64) {
	if version < max(s.ahead[name], s.ahead[types.NamespacedName{Namespace: name.Namespace}]) {
		return
	}
	previous := s.byName[name]
	s.byName[name] = current
	if current == nil {
		delete(s.byName, name)
	}
	if s.swap(previous, current) {
		s.options.Released(*previous)
	}
}

// swap changes the index, and calls Changed for each workload for which that makes a difference.
func (s *store) swap(previous, current *Autoscaler) (released bool) {
	if previous != nil && current != nil && previous.Target == current.Target && previous.decidesLike(current) {
		return s.index.swap(previous, current)
	}
	before := map[Target]*Autoscaler{}
	for _, a := range []*Autoscaler{previous, current} {
		if a != nil {
			before[a.Target] = s.index.combined(a.Target)
		}
	}
	released = s.index.swap(previous, current)
	for target, was := range before {
		is := s.index.combined(target)
		if !was.decidesLike(is) {
			s.options.Changed(target, was, is)
		}
	}
	return released
}

// decidesLike reports whether the guard treats a write the same under both. Either may be nil.
func (a *Autoscaler) decidesLike(other *Autoscaler) bool {
	if a == nil || other == nil {
		return a == other
	}
	return a.Mode == other.Mode && a.ClaimsZero == other.ClaimsZero && a.UndoesZero == other.UndoesZero
}

// setAll replaces the contents of a scope: one name, a namespace, or with neither everything.
func (s *store) setAll(scope types.NamespacedName, objects []*watched, version uint64) {
	listed := make(map[types.NamespacedName]bool, len(objects))
	for _, w := range objects {
		listed[w.name()] = true
		s.set(w.name(), w.autoscaler, version)
	}
	if scope.Name != "" {
		if !listed[scope] {
			s.set(scope, nil, version)
		}
		return
	}
	for name := range s.byName {
		if !listed[name] && (scope.Namespace == "" || scope.Namespace == name.Namespace) {
			s.set(name, nil, version)
		}
	}
}

func (s *store) advance(version uint64) {
	s.version = version
	maps.DeleteFunc(s.ahead, func(_ types.NamespacedName, read uint64) bool { return read <= version })
}

// refresh stores a list that was read beside the watch, unless the watch is further already.
func (s *store) refresh(scope types.NamespacedName, objects []*watched, resourceVersion string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version := parseVersion(resourceVersion); version > max(s.version, s.ahead[scope]) {
		s.ahead[scope] = version
		s.setAll(scope, objects, version)
	}
}

// rewind comes before each full list, so that the list wins even if a restore of etcd has lowered the versions.
func (s *store) rewind() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version = 0
	clear(s.ahead)
}

// forget drops all autoscalers, without calling Released: they may well still exist.
func (s *store) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.byName {
		s.swap(a, nil)
	}
	clear(s.byName)
}

func (s *store) event(w *watched, current *Autoscaler) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(w.name(), current, parseVersion(w.ResourceVersion))
	s.advance(parseVersion(w.ResourceVersion))
	return nil
}

// The methods below implement cache.ReflectorStore.

func (s *store) Add(object any) error { return s.Update(object) }

func (s *store) Update(object any) error {
	return s.event(object.(*watched), object.(*watched).autoscaler)
}

func (s *store) Delete(object any) error { return s.event(object.(*watched), nil) }

func (s *store) UpdateResourceVersion(resourceVersion string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(parseVersion(resourceVersion))
}

func (s *store) Replace(objects []any, resourceVersion string) error {
	listed := make([]*watched, len(objects))
	for i, object := range objects {
		listed[i] = object.(*watched)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setAll(types.NamespacedName{}, listed, parseVersion(resourceVersion))
	s.advance(parseVersion(resourceVersion))
	s.replaced()
	return nil
}

func (s *store) Resync() error { return nil }
