package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/finding"
)

func TestWriteBack(t *testing.T) {
	const patch = `PATCH?fieldManager=replicaguard&fieldValidation=Strict ` +
		`{"metadata":{"resourceVersion":"3"},"spec":{"size":5}}`
	for name, c := range map[string]struct {
		uid, spec string
		codes     []int
		patches   int
		problem   string
	}{
		"another count":     {"u", `{"size":2}`, nil, 1, ""},
		"the same count":    {"u", `{"size":5}`, nil, 0, ""},
		"a conflict":        {"u", `{}`, []int{409}, 2, ""},
		"endless conflicts": {"u", `{}`, slices.Repeat([]int{409}, 20), maxWriteBackTries, "409"},
		"no permission":     {"u", `{}`, []int{403}, 1, `resources: ["shops"]`},
		"an invalid count":  {"u", `{}`, []int{422}, 1, "that it may be 5"},
		"a replaced owner":  {"v", `{}`, nil, 0, "its UID differs"},
		"a list on the way": {"u", `[]`, nil, 0, "through objects alone"},
	} {
		t.Run(name, func(t *testing.T) {
			const route = "writeBack: [{owner: Shop.example.com, path: /spec/size}]"
			s := newScene(t, route, append([]int{200}, c.codes...)...)
			s.owner = fmt.Sprintf(`{"metadata":{"uid":%q,"resourceVersion":"3"},"spec":%s}`, c.uid, c.spec)
			s.send(http.MethodPut, putTwo)

			isDone := func(r Resolved) bool { return r.Kind == finding.WriteBackFailed }
			require.Eventually(t, func() bool {
				return len(reported[Problem](s)) > 0 || slices.ContainsFunc(reported[Resolved](s), isDone)
			}, time.Minute, time.Millisecond)
			assert.Equal(t, c.patches, strings.Count(strings.Join(s.calls, "\n"), patch))
			assert.Equal(t, c.problem == "" && c.patches > 0, len(reported[WroteBack](s)) == 1)
			if c.problem == "" {
				assert.Empty(t, reported[Problem](s))
			} else {
				assert.Contains(t, fmt.Sprint(reported[Problem](s)), c.problem)
			}
		})
	}
}

func jobFor(name string, count int64) *writeBack {
	return &writeBack{kept: Decision{Object: Object{Name: name}, Live: count}}
}

func TestASlowOwnerHoldsUpOnlyItsOwnJobsAndTheLatestWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, started, finish := newWriteBackQueue(), make(chan int64, 4), make(chan struct{})
		go q.run(t.Context(), func(_ context.Context, j *writeBack) {
			started <- j.kept.Live
			<-finish
		})
		for _, job := range []*writeBack{jobFor("a", 1), jobFor("a", 2), jobFor("a", 3), jobFor("b", 4)} {
			require.True(t, q.add(job))
			synctest.Wait()
		}
		close(finish)
		synctest.Wait()
		assert.Equal(t, []int64{1, 4, 3}, []int64{<-started, <-started, <-started})
		assert.Empty(t, started)
	})
}

func TestAFullQueueStillReplacesAWaitingJob(t *testing.T) {
	q := newWriteBackQueue()
	for i := range maxWaitingWriteBacks {
		require.True(t, q.add(jobFor(strconv.Itoa(i), 1)))
	}
	assert.False(t, q.add(jobFor("another", 1)))
	assert.True(t, q.add(jobFor("0", 2)))
}
