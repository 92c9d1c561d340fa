package proxy

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/recent"
	"replicaguard.io/replicaguard/internal/rule"
)

const (
	// recreateWithin is how long the count of a deleted workload is remembered.
	recreateWithin = 10 * time.Minute
	// maxRemembered is as many workloads as /status lists.
	maxRemembered = 2000
)

// workloadKey names one workload as one caller writes it.
type workloadKey struct{ caller, resource, namespace, name string }

// keyOf keeps no request alive.
func keyOf(w *rule.Write) workloadKey {
	resource := w.Resource.GroupResource().String()
	return workloadKey{w.Caller, strings.Clone(resource), strings.Clone(w.Namespace), strings.Clone(w.Name)}
}

// deletedCounts has the counts that autoscaled workloads had when their callers deleted them.
type deletedCounts struct {
	mu     sync.Mutex
	counts *recent.Map[workloadKey, deletedCount]
}

type deletedCount struct {
	count int64
	at    time.Time
}

func newDeletedCounts() *deletedCounts {
	return &deletedCounts{counts: recent.New[workloadKey, deletedCount](maxRemembered)}
}

func (d *deletedCounts) remember(w *rule.Write, count int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	slot, _ := d.counts.Touch(keyOf(w))
	*slot = deletedCount{count, time.Now()}
}

// recall returns 0 if the caller has not deleted the workload lately.
func (d *deletedCounts) recall(w *rule.Write) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if deleted := d.counts.Peek(keyOf(w)); deleted != nil && time.Since(deleted.at) < recreateWithin {
		return deleted.count
	}
	return 0
}

func (x *exchange) deletesObject() bool {
	return x.Info.IsResourceRequest && x.Info.Verb == "delete" && x.Info.Subresource == ""
}

// passDelete first reads the count of an autoscaled workload, in case the caller is about to make it again.
// No failure of that read stops the delete.
func (p *Proxy) passDelete(req *http.Request) (*http.Response, error) {
	w := p.newWrite(req)
	// While the autoscalers are being listed, the delete does not wait.
	if p.Ready() != nil || p.relocate(req.Context(), &w.Write) != nil || w.Claim == nil || w.Mode() == policy.Pass {
		return p.pass(req)
	}
	reads, _ := p.readAll(w, []rule.Read{w.Live()}, latest)
	var count int64
	live := reads[w.Live()].Object
	if live != nil {
		count, _ = live.Count(w.Claim.Path)
	}
	w.releaseReads()

	resp, err := p.pass(req)
	// A dry run may be asked for in the body, and then leaves a count that is true all the same.
	if live != nil && accepted(resp) && !w.DryRun {
		p.deleted.remember(&w.Write, count)
	}
	return resp, err
}
