package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"replicaguard.io/replicaguard/internal/rule"
)

const putTwo = `{"spec":{"replicas":2}}`

func TestTheCallsOfAGuardedPut(t *testing.T) {
	const cachedRead, read, dryRun = "GET?resourceVersion=0", "GET?", "PUT?dryRun=All " + putTwo
	const kept = `PUT? {"spec":{"replicas":5},"metadata":{"resourceVersion":"7"}}`
	keptAgain := strings.Replace(kept, "7", "8", 1)
	for name, c := range map[string]struct {
		route     string
		codes     []int
		want      int
		decisions int
		calls     []string
	}{
		"accepted":                 {"", nil, 200, 1, []string{cachedRead, kept}},
		"a race is planned again":  {"", []int{409}, 200, 1, []string{cachedRead, kept, read, keptAgain}},
		"the original is invalid":  {"", []int{422, 400}, 400, 0, []string{cachedRead, kept, dryRun}},
		"only the edit is invalid": {"", []int{422}, 503, 0, []string{cachedRead, kept, dryRun, read}},
		"a server error":           {"", []int{500}, 500, 0, []string{cachedRead, kept}},
		"audit mode":               {"mode: audit", nil, 200, 1, []string{read, "PUT? " + putTwo}},
		"pass mode":                {"mode: pass", nil, 200, 0, []string{"PUT? " + putTwo}},
		"another caller's route":   {"serviceAccounts: [a/b]", nil, 200, 0, []string{"PUT? " + putTwo}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.route, c.codes...)
			assert.Equal(t, c.want, s.send(http.MethodPut, putTwo))
			assert.Equal(t, c.calls, s.calls)
			assert.Len(t, reported[Decision](s), c.decisions)
			assert.Len(t, reported[Answer](s), 1)
		})
	}
}

func TestAPutOfTheVersionJustReadNeedsNoRead(t *testing.T) {
	const put = `{"metadata":{"resourceVersion":"7"},"spec":{"replicas":%d}}`
	s := newScene(t, "")
	s.send(http.MethodGet, "")
	s.send(http.MethodPut, fmt.Sprintf(put, 2))
	assert.Equal(t, []string{"GET?", "PUT? " + fmt.Sprintf(put, 5)}, s.calls)
}

func TestATooLargeBodyIsNotForwarded(t *testing.T) {
	s := newScene(t, "")
	assert.Equal(t, http.StatusRequestEntityTooLarge, s.send(http.MethodPut, strings.Repeat(" ", maxBody+1)))
	assert.Equal(t, []string{"GET?"}, s.calls)
}

func TestWhichRequestsWriteAnObject(t *testing.T) {
	for line, want := range map[string]bool{
		"POST /api/v1/namespaces/a/pods":             true,
		"PUT " + webPath:                             true,
		"PATCH " + webPath + "/scale":                true,
		"PUT " + webPath + "/status":                 true,
		"GET " + webPath:                             false,
		"DELETE " + webPath:                          false,
		"POST /api/v1/namespaces/a/pods/b/exec":      false,
		"PUT /api/v1/namespaces/a/services/b/proxy/": false,
		"PUT /healthz":                               false,
	} {
		method, path, _ := strings.Cut(line, " ")
		var x exchange
		x.Info, _ = requestInfos.NewRequestInfo(httptest.NewRequest(method, path, nil))
		assert.Equal(t, want, x.writesObject(), line)
	}
}

func TestRetriesEndWithTheSameVersionOrAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r retries
		assert.False(t, r.exhausted(rule.Plan{}))
		r.backOff(&rejection{plan: rule.Plan{Version: "1"}})
		assert.True(t, r.exhausted(rule.Plan{Version: "1"}))
		assert.False(t, r.exhausted(rule.Plan{Version: "2"}))
		<-time.After(contentionTimeout + time.Second)
		r.backOff(&rejection{plan: rule.Plan{Version: "2"}})
		assert.True(t, r.exhausted(rule.Plan{Version: "3"}))
	})
}

func TestConflictsOnlyOn(t *testing.T) {
	for causes, want := range map[string]bool{
		".spec.replicas": true, ".spec": true, ".spec.replica": false, ".spec.replicas .spec.paused": false, "": false,
	} {
		details := &metav1.StatusDetails{}
		for field := range strings.FieldsSeq(causes) {
			details.Causes = append(details.Causes, metav1.StatusCause{Field: field})
		}
		assert.Equal(t, want, conflictsOnlyOn(metav1.Status{Details: details}, []string{".spec.replicas"}), causes)
	}
}
