package status

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/kube"
)

// shops serves one Deployment, "web", and its owner, the Shop "shop", in each of the namespaces n0, n1 and so on.
type shops struct {
	namespaces                int
	clusterScoped, forbidList bool

	mu    sync.Mutex
	shop  string
	calls int
}

func shopAt(generation int, shopStatus string) string {
	return fmt.Sprintf(`{"metadata":{"namespace":"NS","name":"shop","uid":"1","generation":%d},"status":%s}`, generation, shopStatus)
}

func (s *shops) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	item := `{"metadata":{"namespace":"NS","name":"web","ownerReferences":[{"apiVersion":"example.com/v1","kind":"Shop","name":"shop","uid":"1"}]}}`
	if strings.Contains(r.URL.Path, "/shops") {
		item = s.shop
	}
	switch path := strings.Split(r.URL.Path, "/")[1:]; {
	case len(path) == 1:
		fmt.Fprint(w, `{"groups":[{"name":"apps","versions":[{"version":"v1"}]},{"name":"example.com","versions":[{"version":"v1"}]}]}`)
	case len(path) == 3:
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{APIResources: []metav1.APIResource{
			{Name: "deployments", Kind: "Deployment", Namespaced: true}, {Name: "shops", Kind: "Shop", Namespaced: !s.clusterScoped},
		}})
	case len(path) == 4 && s.forbidList:
		w.WriteHeader(http.StatusForbidden)
	case len(path) == 4:
		var items []string
		for i := range s.namespaces {
			items = append(items, strings.Replace(item, "NS", fmt.Sprint("n", i), 1))
		}
		fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(items, ","))
	case len(path) == 5:
		fmt.Fprint(w, strings.Replace(item, "NS", "", 1))
	case s.clusterScoped && path[5] == "shops":
		w.WriteHeader(http.StatusNotFound)
	default:
		fmt.Fprint(w, strings.Replace(item, "NS", path[4], 1))
	}
}

// check reports on every Deployment. If the check pauses, the Shop becomes later.
func (s *shops) check(t *testing.T, later string, edit func(*evidence.Workload)) Report {
	t.Helper()
	server := httptest.NewServer(s)
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	reports := Reports{Guards: make([]Report, 1)}
	for i := range s.namespaces {
		row := evidence.Workload{
			Key:  evidence.Key{Namespace: fmt.Sprint("n", i), Group: "apps", Resource: "deployments", Name: "web"},
			Kind: "Deployment", Mode: "enforce", Tally: evidence.Tally{Corrected: 1}, Kept: new(int64(5)),
		}
		edit(&row)
		reports.Guards[0].Workloads = append(reports.Guards[0].Workloads, row)
	}
	reports.checkOwners(t.Context(), client, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		assert.NotEmpty(t, later, "it paused though nothing lagged")
		s.shop = later
	})
	return reports.Guards[0]
}

func asItIs(*evidence.Workload) {}

var behind = shopAt(3, `{"observedGeneration":2}`)

func TestOnlyAnOwnerThatStaysBehindLags(t *testing.T) {
	for name, test := range map[string]struct {
		first, later string
		lagging      int
	}{
		"stays behind":              {behind, behind, 1},
		"falls further behind":      {behind, shopAt(4, `{"observedGeneration":2}`), 1},
		"catches up":                {behind, shopAt(3, `{"observedGeneration":3}`), 0},
		"catches up and is changed": {behind, shopAt(4, `{"observedGeneration":3}`), 0},
		"is made anew":              {behind, strings.Replace(behind, `"uid":"1"`, `"uid":"2"`, 1), 0},
		"is being deleted":          {strings.Replace(behind, `"uid"`, `"deletionTimestamp":"2020-01-01T00:00:00Z","uid"`, 1), "", 0},
		"is up to date":             {shopAt(3, `{"observedGeneration":3}`), "", 0},
		"states none":               {shopAt(3, `{}`), "", 0},
		"states a hash":             {shopAt(3, `{"observedGeneration":"7c9f"}`), "", 0},
		"has a status of text":      {shopAt(3, `"fine"`), "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			report := (&shops{namespaces: 1, shop: test.first}).check(t, test.later, asItIs)
			assert.Len(t, report.LaggingOwners, test.lagging)
			assert.Empty(t, report.OwnersUnchecked)
		})
	}
}

func TestNothingIsReadForACountThatIsNotKept(t *testing.T) {
	for name, edit := range map[string]func(*evidence.Workload){
		"never corrected":     func(w *evidence.Workload) { w.Corrected = 0 },
		"only fields kept":    func(w *evidence.Workload) { w.Kept = nil },
		"autoscaler has gone": func(w *evidence.Workload) { w.Released = true },
		"in audit mode":       func(w *evidence.Workload) { w.Mode = "audit" },
	} {
		server := &shops{namespaces: 1, shop: behind}
		server.check(t, "", edit)
		assert.Zero(t, server.calls, name)
	}
}

func TestTheOwnersOfManyRowsTakeFewCalls(t *testing.T) {
	const rows, discovery = 2000, 2
	for name, test := range map[string]struct {
		server                    *shops
		lagging, calls, unchecked int
	}{
		"listed":         {&shops{}, rows, 3 * (discovery + 1), 0},
		"cluster-scoped": {&shops{clusterScoped: true}, rows, 3 * (discovery + 1), 0},
		"may not list":   {&shops{forbidList: true}, maxGets, 3*(discovery+maxGets) + 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			test.server.namespaces, test.server.shop = rows, behind
			report := test.server.check(t, behind, asItIs)
			assert.Len(t, report.LaggingOwners, test.lagging)
			assert.Equal(t, test.calls, test.server.calls)
			assert.Len(t, report.OwnersUnchecked, test.unchecked)

			var printed strings.Builder
			Reports{Guards: []Report{report}}.Print(output.NewPrinter(&printed))
			assert.Equal(t, maxLaggingShown, strings.Count(printed.String(), "Warning: shop/shop"))
			assert.Contains(t, printed.String(), fmt.Sprintf("And %d more", test.lagging-maxLaggingShown))
		})
	}
}
