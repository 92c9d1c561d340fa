package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/websocket"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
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

func TestAWatchOverWebSocketIsShownAndLetGo(t *testing.T) {
	// A scene each: a new autoscaler may let go of a watch that opens just after it.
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

	s.admin.must(t, s.hpaPath("deployments"), remove)
	assert.EqualValues(t, http.StatusGone, decode(next()).(*metav1.Status).Code)
	_, err := next()
	assert.ErrorIs(t, err, io.EOF)
	assert.EqualValues(t, http.StatusGone, decode(open("&resourceVersion="+shown.ResourceVersion)()).(*metav1.Status).Code)
}

// cache is an informer of the scene's Deployments, through the proxy.
type cache struct{ count func() int }

func (s *scene) startCache(t *testing.T) *cache {
	c, config := &cache{}, s.proxy.Route(s.account.Config)
	factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(config), 0, informers.WithNamespace(s.namespace))
	lister := factory.Apps().V1().Deployments().Lister().Deployments(s.namespace)
	ctx, stop := context.WithCancel(t.Context())
	factory.Start(ctx.Done())
	t.Cleanup(func() {
		stop()
		factory.Shutdown()
	})
	c.count = func() int {
		if web, err := lister.Get("web"); err == nil {
			return int(*web.Spec.Replicas)
		}
		return -1
	}
	return c
}

func (c *cache) await(t *testing.T, want int) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) { assert.Equal(t, want, c.count()) })
}

func TestACacheSeesTheTruthAgainWithNoRestart(t *testing.T) {
	type change func(t *testing.T, s *scene, policy string)
	route := func(route string) change {
		return func(t *testing.T, _ *scene, policy string) { writePolicy(t, policy, route) }
	}
	for name, c := range map[string]struct{ letGo, takeUp change }{
		"the autoscaler goes": {
			func(t *testing.T, s *scene, _ string) { s.admin.must(t, s.hpaPath("deployments"), remove) },
			func(t *testing.T, s *scene, _ string) { s.autoscale(t, deployment) },
		},
		"it is annotated": {
			func(t *testing.T, s *scene, _ string) { s.annotateMode(t, "pass") }, func(t *testing.T, s *scene, _ string) { s.annotateMode(t, "enforce") },
		},
		"the view is turned off": {route(`{}`), route(`{view: asked}`)},
		"the mode is audit":      {route(`{view: asked, mode: audit}`), route(`{view: asked}`)},
		"no route matches":       {route(`{serviceAccounts: [a/b], view: asked}`), route(`{view: asked}`)},
	} {
		for _, when := range []string{"while it runs", "while it is down"} {
			t.Run(name+" "+when, func(t *testing.T) {
				s := newScene(t)
				s.autoscale(t, deployment)
				policy := s.startRoute(t, `{view: asked}`)
				s.resetViewed(t, deployment)
				informer := s.startCache(t)
				informer.await(t, 2)
				// An informer whose watch ends at once, with no event, lists again of its own accord.
				s.guarded.must(t, s.path(deployment), scaleTo(3))
				informer.await(t, 3)

				if when == "while it is down" {
					require.NoError(t, s.proxy.Stop())
					c.letGo(t, s, policy)
					require.NoError(t, s.proxy.Start(t.Context()))
					informer.await(t, scaled)
					return
				}
				c.letGo(t, s, policy)
				informer.await(t, scaled)
				c.takeUp(t, s, policy)
				informer.await(t, 3)
			})
		}
	}
}

func TestOnlyAChangeThatShowsEndsAWatch(t *testing.T) {
	s := viewedScene(t)
	client := s.deploymentsAccepting(asProtobuf)
	list, err := client.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	resume := func() watch.Interface {
		watcher, err := client.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
		require.NoError(t, err)
		t.Cleanup(watcher.Stop)
		return watcher
	}
	watcher := resume()

	s.guarded.must(t, hpaKind.collection(s.namespace), post(hpa("other", "apps/v1", "Deployment", "other")))
	s.guarded.must(t, s.hpaPath("deployments"), patch(asMerge, `{"metadata":{"annotations":{"replicaguard.io/mode":"enforce"}}}`))
	for i := range 20 {
		s.admin.must(t, s.path(deployment), patch(asMerge, fmt.Sprintf(`{"spec":{"minReadySeconds":%d}}`, i+1)))
		require.Equal(t, watch.Modified, nextChange(watcher).Type)
	}

	s.admin.must(t, s.hpaPath("deployments"), remove)
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(nextChange(watcher).Object)), "so that it resumes on no other replica either")
	assert.Empty(t, nextChange(watcher).Type, "it ends")
	assert.True(t, apierrors.IsResourceExpired(apierrors.FromObject(nextChange(resume()).Object)))

	t.Log("a list from the server's cache is then fresh enough to watch from")
	list, err = client.List(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(t, err)
	watcher = resume()
	s.scale(t, deployment, 6)
	assert.Equal(t, watch.Modified, nextChange(watcher).Type)
}

func TestWithoutNotesAWatchResumesOnANewProxy(t *testing.T) {
	s := scaledScene(t, newScene(t))
	version := s.stored(t, deployment).version()
	s.scale(t, deployment, 6)
	s.start(t)
	watcher, err := s.deploymentsAccepting(asJSON).Watch(t.Context(), metav1.ListOptions{ResourceVersion: version})
	require.NoError(t, err)
	defer watcher.Stop()
	assert.Equal(t, watch.Modified, nextChange(watcher).Type)
}

func TestAListBesideAnInformerDoesNotVouchForItsCache(t *testing.T) {
	s := viewedScene(t)
	version := s.guarded.get(t, deployment.collection(s.namespace)).version()
	s.start(t)
	s.guarded.get(t, deployment.collection(s.namespace))
	assert.Contains(t, s.guarded.get(t, deployment.collection(s.namespace)+"?watch=1&timeoutSeconds=5&resourceVersion="+version).body, `"code":410`)
}
