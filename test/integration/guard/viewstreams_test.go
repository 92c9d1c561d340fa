package guard

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedapps "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/asked"
)

var accepts = []string{asJSON, asProtobuf, asProtobuf + "," + asJSON}

func (s *scene) deploymentsAccepting(accept string) typedapps.DeploymentInterface {
	config := s.proxy.Route(s.account.Config)
	config.AcceptContentTypes = accept
	return kubernetes.NewForConfigOrDie(config).AppsV1().Deployments(s.namespace)
}

func assertShownTyped(t *testing.T, d *appsv1.Deployment, about string) {
	t.Helper()
	assert.EqualValues(t, 2, *d.Spec.Replicas, about)
	assert.Equal(t, appsv1.DeploymentStatus{Replicas: 3, UpdatedReplicas: 2, ReadyReplicas: 1, AvailableReplicas: 1, UnavailableReplicas: 2}, d.Status, about)
	encoded, err := json.Marshal(d)
	require.NoError(t, err)
	assert.NotContains(t, string(encoded), asked.Key, about)
	assert.NotEmpty(t, d.ManagedFields, about)
}

func TestListsAndWatchesAreShownInEveryEncoding(t *testing.T) {
	s := viewedScene(t)
	// Large enough for gzip, and for the path of large objects.
	for i := range 3 {
		s.guarded.must(t, deployment.collection(s.namespace), post(strings.Replace(withCommand(deployment.original("7"), 100<<10), `"name":"web"`, fmt.Sprintf(`"name":"%c"`, "axy"[i]), 1)))
	}
	for i, accept := range accepts {
		client := s.deploymentsAccepting(accept)
		got, err := client.Get(t.Context(), "web", metav1.GetOptions{})
		require.NoError(t, err)
		assertShownTyped(t, got, accept)

		for _, limit := range []int64{0, 1} {
			var items []appsv1.Deployment
			for options := (metav1.ListOptions{Limit: limit}); len(items) == 0 || options.Continue != ""; {
				page, err := client.List(t.Context(), options)
				require.NoError(t, err)
				items, options.Continue = append(items, page.Items...), page.Continue
			}
			require.Len(t, items, 4)
			assertShownTyped(t, &items[1], accept)
			assert.EqualValues(t, 7, *items[3].Spec.Replicas)
			assert.Empty(t, items[3].Annotations)
			assert.Len(t, items[3].Spec.Template.Spec.Containers[0].Command[0], 100<<10)
		}

		options := metav1.ListOptions{FieldSelector: "metadata.name=web", AllowWatchBookmarks: true}
		streamsInitialEvents := s.cluster.AtLeast(32)
		if streamsInitialEvents {
			options.SendInitialEvents, options.ResourceVersionMatch, options.ResourceVersion = new(true), metav1.ResourceVersionMatchNotOlderThan, "1"
		}
		watcher, err := client.Watch(t.Context(), options)
		require.NoError(t, err)
		assertShownTyped(t, (<-watcher.ResultChan()).Object.(*appsv1.Deployment), accept)
		if streamsInitialEvents {
			bookmark := <-watcher.ResultChan()
			require.Equal(t, watch.Bookmark, bookmark.Type)
			assert.Equal(t, "true", bookmark.Object.(*appsv1.Deployment).Annotations[metav1.InitialEventsAnnotationKey])
		}
		s.admin.must(t, s.path(deployment), patch(asMerge, fmt.Sprintf(`{"spec":{"minReadySeconds":%d}}`, i+1)))
		assertShownTyped(t, nextChange(watcher).Object.(*appsv1.Deployment), accept)
		watcher.Stop()
	}
	only := s.guarded.must(t, deployment.collection(s.namespace), request{header: http.Header{"Accept": {asProtobuf}}})
	assert.Equal(t, asProtobuf, only.header.Get("Content-Type"))
	assertShown(t, s.guarded.must(t, s.path(deployment), request{header: http.Header{"Accept": {asCBOR + "," + asJSON + ";q=0.9"}}}), 2)

	s.admin.must(t, s.path(deployment), patch(asMerge, `{"metadata":{"finalizers":["example.com/hold"]}}`))
	assertShown(t, s.guarded.must(t, s.path(deployment), remove), 2)
	assert.NotContains(t, s.guarded.must(t, deployment.collection(s.namespace), remove).body, asked.Key)
	assert.Empty(t, s.status(t).Problems)
}

func nextChange(watcher watch.Interface) watch.Event {
	for event := range watcher.ResultChan() {
		if event.Type != watch.Bookmark {
			return event
		}
	}
	return watch.Event{}
}

func TestTablesAndMetadataPassTheView(t *testing.T) {
	s := viewedScene(t)
	table := request{header: http.Header{"Accept": {"application/json;as=Table;v=v1;g=meta.k8s.io,application/json"}}}
	cells := s.guarded.must(t, deployment.collection(s.namespace), table).value("rows").([]any)[0].(map[string]any)["cells"]
	assert.Contains(t, cells, "4/5")

	client := metadata.NewForConfigOrDie(s.proxy.Route(s.account.Config)).Resource(deployment.GroupVersionResource).Namespace(s.namespace)
	object, err := client.Get(t.Context(), "web", metav1.GetOptions{})
	require.NoError(t, err)
	list, err := client.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	watcher, err := client.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer watcher.Stop()
	for _, got := range []*metav1.PartialObjectMetadata{object, &list.Items[0], nextChange(watcher).Object.(*metav1.PartialObjectMetadata)} {
		assert.Equal(t, "none", got.Labels["edit"])
		assert.Empty(t, got.Annotations)
	}
	assert.Empty(t, s.status(t).Problems)
}

func TestAWatchOverWebSocketIsShown(t *testing.T) {
	for name, accept := range map[string]string{"JSON": asJSON, "protobuf": asProtobuf} {
		t.Run(name, func(t *testing.T) { watchOverWebSocket(t, accept) })
	}
}

func watchOverWebSocket(t *testing.T, accept string) {
	s := viewedScene(t)
	open := func(query string) (next func() (metav1.WatchEvent, error)) {
		config, err := websocket.NewConfig("wss://"+s.proxy.Listen+deployment.collection(s.namespace)+"?watch=true"+query, "https://localhost")
		require.NoError(t, err)
		config.TlsConfig, err = rest.TLSConfigFor(s.proxy.Route(s.account.Config))
		require.NoError(t, err)
		config.Header = http.Header{"Authorization": {"Bearer " + s.account.Token}, "Accept": {accept}}
		conn, err := config.DialContext(t.Context())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return func() (event metav1.WatchEvent, err error) {
			var message []byte
			if err := websocket.Message.Receive(conn, &message); err != nil || accept == asJSON {
				return event, errors.Join(err, json.Unmarshal(message, &event))
			}
			return event, event.Unmarshal(message)
		}
	}
	decode := func(event metav1.WatchEvent, err error) runtime.Object {
		require.NoError(t, err)
		object, _, err := scheme.Codecs.UniversalDeserializer().Decode(event.Object.Raw, nil, nil)
		require.NoError(t, err)
		return object
	}
	next := open("")
	shown := decode(next()).(*appsv1.Deployment)
	assertShownTyped(t, shown, accept)

	s.annotateMode(t, "pass")
	for _, next := range []func() (metav1.WatchEvent, error){next, open("&resourceVersion=" + shown.ResourceVersion)} {
		assert.EqualValues(t, scaled, *decode(next()).(*appsv1.Deployment).Spec.Replicas)
	}
}

// assertWatchesFrom checks that a watch through the proxy starts at a version, and brings the next change.
func (s *scene) assertWatchesFrom(t *testing.T, version string, shown int32) {
	t.Helper()
	watcher, err := s.deploymentsAccepting(asProtobuf).Watch(t.Context(), metav1.ListOptions{ResourceVersion: version})
	require.NoError(t, err)
	defer watcher.Stop()
	s.admin.must(t, s.path(deployment), patch(asMerge, fmt.Sprintf(`{"metadata":{"labels":{"after":%q}}}`, "v"+version)))
	event := nextChange(watcher)
	require.Equal(t, watch.Modified, event.Type, "%v", event.Object)
	assert.Equal(t, shown, *event.Object.(*appsv1.Deployment).Spec.Replicas)
}

func TestAWatchStartsFromAnyVersionThatTheServerTakes(t *testing.T) {
	s := viewedScene(t)
	// Other writes take the cluster's version past the Deployment's.
	otherHPA := func(name string) {
		s.admin.must(t, hpaKind.collection(s.namespace), post(hpa(name, "apps/v1", "Deployment", name)))
	}
	otherHPA("a")
	s.assertWatchesFrom(t, s.guarded.get(t, s.path(deployment)).version(), 2)

	listed := s.guarded.get(t, deployment.collection(s.namespace)).version()
	otherHPA("b")
	s.assertWatchesFrom(t, listed, 2)

	t.Log("and on a new guard, for a Deployment with no autoscaler")
	s.guarded.must(t, s.hpaPath("deployments"), remove)
	version := s.guarded.get(t, s.path(deployment)).version()
	otherHPA("c")
	s.start(t, "--view", "asked")
	s.assertWatchesFrom(t, version, scaled)
}

func TestWatchesWorkAfterEtcdIsRestored(t *testing.T) {
	t.Parallel()
	s := sceneOn(t, ownCluster(t))
	s.autoscale(t, deployment)
	s.start(t, "--view", "asked")
	s.resetViewed(t, deployment)
	require.NoError(t, s.cluster.BackUp(t.Context()))
	for count := range 200 {
		s.scale(t, deployment, scaled+count)
	}
	listed := func() (version int) {
		eventually(t, func(t *assert.CollectT) {
			_, err := fmt.Sscan(s.guarded.get(t, deployment.collection(s.namespace)+"?resourceVersion=0").version(), &version)
			assert.NoError(t, err)
		})
		return version
	}
	before := listed()

	require.NoError(t, s.cluster.Restore(t.Context()))

	after := listed()
	require.Less(t, after, before)
	s.assertWatchesFrom(t, fmt.Sprint(after), 2)
}

func TestReadsNeedNoListOfAutoscalersOrWorkloads(t *testing.T) {
	s := viewedScene(t)
	version := s.stored(t, deployment).version()
	var lists, compressed atomic.Int64
	intercept := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, hpaKind.Resource) {
			refuse(w, http.StatusInternalServerError)
			return
		}
		server.ServeHTTP(w, r)
		if strings.HasSuffix(r.URL.Path, deployment.Resource) && !r.URL.Query().Has("watch") {
			lists.Add(1)
			if w.Header().Get("Content-Encoding") == "gzip" {
				compressed.Add(1)
			}
		}
	}

	t.Log("while the list of HPAs fails")
	s.startBehind(t, intercept, "--view", "asked")
	s.assertWatchesFrom(t, version, 2)
	assert.Zero(t, lists.Load(), "for a watch that resumes")
	assertShown(t, s.guarded.get(t, s.path(deployment)), 2)
	assertShown(t, s.guarded.get(t, s.path(deployment)+"/scale"), 2)
	s.admin.must(t, deployment.collection(s.namespace), post(strings.Replace(withCommand(deployment.original("1"), 200<<10), `"web"`, `"large"`, 1)))
	assert.NotContains(t, s.guarded.get(t, deployment.collection(s.namespace)).body, asked.Key)
	eventually(t, func(t *assert.CollectT) { assert.EqualValues(t, 1, compressed.Load()) })

	for _, mode := range []string{"pass", "audit"} {
		s.startBehind(t, intercept, "--view", "asked", "--mode", mode)
		s.guarded.get(t, deployment.collection(s.namespace))
		s.awaitShown(t, scaled)
	}
}

func TestALargeRefusalIsNotCompressedForACallerThatDidNotAsk(t *testing.T) {
	s := shownScene(t)
	invalid := put(asJSON, strings.Replace(deployment.manifest("2"), `"name":"app"`, `"name":"`+strings.Repeat("X", 200<<10)+`"`, 1))
	invalid.header = http.Header{"Accept-Encoding": {"identity"}}
	want, got := s.direct.send(t, s.path(deployment), invalid), s.guarded.send(t, s.path(deployment), invalid)
	require.Equal(t, http.StatusUnprocessableEntity, want.code)
	assert.True(t, want.body == got.body, "%d %.100q", got.code, got.body) //nolint:testifylint // the bodies are too long to print
}

func TestChangingViewResourcesEndsThoseWatches(t *testing.T) {
	const named = `{view: asked, viewResources: [deployments.apps, statefulsets.apps]}`
	s := newScene(t)
	s.autoscale(t, statefulSet)
	policy := s.startRoute(t, named)
	s.resetViewed(t, statefulSet)
	s.resetViewed(t, deployment)
	config := s.proxy.Route(s.account.Config)
	assertEnds := func(route string) {
		from := metav1.ListOptions{ResourceVersion: s.admin.get(t, statefulSet.collection(s.namespace)).version()}
		watcher, err := kubernetes.NewForConfigOrDie(config).AppsV1().StatefulSets(s.namespace).Watch(t.Context(), from)
		require.NoError(t, err)
		defer watcher.Stop()
		writePolicy(t, policy, route)
		for event := range watcher.ResultChan() {
			require.NotEqual(t, watch.Error, event.Type)
		}
	}
	others, err := s.deploymentsAccepting(asJSON).Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer others.Stop()
	require.Equal(t, watch.Added, nextChange(others).Type)

	assertEnds(`{view: asked}`)
	eventually(t, func(t *assert.CollectT) { assert.Empty(t, annotationOf(s.stored(t, statefulSet))) })
	assertEnds(named)

	s.scale(t, deployment, 6)
	assert.Equal(t, watch.Modified, nextChange(others).Type, "a watch of Deployments goes on")
}
