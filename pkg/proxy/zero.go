package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/recent"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// shutdownWithin is how long after a corrected 0 a caller may pause or delete the autoscaler to have it sent.
const shutdownWithin = time.Minute

// correctedZeros has the writes of 0 that were corrected because the autoscaler would have undone them, as long as
// each is its caller's last stated count. An operator that shuts a workload down may write 0 first, and pause its
// ScaledObject second.
type correctedZeros struct {
	mu     sync.Mutex
	writes *recent.Map[workloadKey, correctedZero]
}

type correctedZero struct {
	write    *write
	decision Decision
	at       time.Time
}

func newCorrectedZeros() *correctedZeros {
	return &correctedZeros{writes: recent.New[workloadKey, correctedZero](maxRemembered)}
}

// rememberZero follows an accepted write.
func (p *Proxy) rememberZero(w *write, plan rule.Plan) {
	d := plan.Decision
	setsCount := d.Outcome != finding.LeftAlone && (d.Outcome != "" || w.Creates)
	if w.DryRun || w.Status || !setsCount {
		return
	}
	p.zeros.mu.Lock()
	defer p.zeros.mu.Unlock()
	if d.Outcome.Holds() && d.Asked.Value == 0 && w.Claim != nil && w.Enforced() && w.Route.Zero == policy.ZeroAuto {
		slot, _ := p.zeros.writes.Touch(keyOf(&w.Write))
		*slot = correctedZero{w.kept(), d, time.Now()}
	} else {
		p.zeros.writes.Remove(keyOf(&w.Write))
	}
}

// finishShutdowns follows a caller's own change to an autoscaler, or with no name to all in the namespace.
// It sends each corrected 0 whose autoscaler is now paused or gone, with the token of that request.
func (p *Proxy) finishShutdowns(req *http.Request, autoscaler string) {
	x := exchangeOf(req)
	var due []correctedZero
	p.zeros.mu.Lock()
	for key, zero := range p.zeros.writes.All() {
		isNamed := autoscaler == "" || autoscaler == zero.decision.Autoscaler.Name
		if time.Since(zero.at) > shutdownWithin {
			p.zeros.writes.Remove(key)
		} else if isNamed && key.caller == x.Caller && key.namespace == x.Info.Namespace {
			due = append(due, *zero)
		}
	}
	p.zeros.mu.Unlock()

	// The change has landed, so the 0 must too, even if the caller hangs up.
	ctx := context.WithoutCancel(req.Context())
	for _, zero := range due {
		w, err := p.current(ctx, zero.write)
		if err != nil || !zero.isShutDown(&w.Write) {
			continue
		}
		p.zeros.mu.Lock()
		stillDue := p.zeros.writes.Remove(keyOf(&w.Write))
		p.zeros.mu.Unlock()
		if stillDue {
			p.sendZero(ctx, p.callers.As(kube.IdentityOf(req.Header)), zero)
		}
	}
}

// isShutDown reports whether the autoscaler that would have undone the 0 is now paused or gone.
func (z correctedZero) isShutDown(now *rule.Write) bool {
	if now.Claim == nil {
		return true
	}
	// KEDA's HPA outlives its ScaledObject for a moment.
	autoscaler := now.Claim.Autoscaler
	stopped := autoscaler.Paused || autoscaler.Kind != z.decision.Autoscaler.Kind
	return stopped && !autoscaler.PausedAtNonzero && now.Decide(z.decision.Asked, z.decision.Live) == finding.ToZero
}

func (p *Proxy) sendZero(ctx context.Context, client *kube.Client, zero correctedZero) {
	w, call := &zero.write.Write, countPatch(&zero.write.Write, 0)
	var err error
	// The caller may have the permission for only the verb that it used.
	if zero.decision.Write == string(rewrite.Put) {
		isConflict := func(err error) bool { return kube.Refused(err, http.StatusConflict) }
		err = retry.OnError(retry.DefaultRetry, isConflict, func() error { return putZero(ctx, client, w, call) })
	} else {
		_, _, err = client.Read(ctx, call)
	}
	switch {
	case err == nil:
		zero.decision.Outcome, zero.decision.KeptFields, zero.decision.KeptFor = finding.ToZero, nil, nil
		p.problems.record(zero.write, zero.decision, Resolved{Kind: finding.Stuck, Subject: w.StuckSubject()})
	case !kube.Refused(err, http.StatusNotFound):
		p.problems.record(zero.write, rule.Concerning(finding.RuleFailed, zero.decision.Object, fmt.Errorf(
			"%s wrote 0 and then stopped the autoscaler, but the 0 could not be sent: %w; scale it to 0 yourself",
			rule.Who(w.Caller), err)))
	}
}

func putZero(ctx context.Context, client *kube.Client, w *rule.Write, call kube.Call) error {
	body, contentType, err := client.Read(ctx, kube.Call{Path: call.Path})
	if err != nil {
		return err
	}
	live, err := rewrite.ParseObject(contentType, w.Resource, body)
	if err != nil {
		return err
	}
	call.Method, call.ContentType = http.MethodPut, runtime.ContentTypeJSON
	call.Body, err = live.With([]rewrite.Member{{Path: w.CountPath(), Value: json.RawMessage("0")}})
	if err == nil {
		_, _, err = client.Read(ctx, call)
	}
	return err
}

// awaitScaledToZero gives an HPA a moment to say that the 0 which a write found is its own.
func (p *Proxy) awaitScaledToZero(w *write) {
	const pollEvery = 20 * time.Millisecond
	isSettled := func(ctx context.Context) (bool, error) {
		claim, err := p.tracker.Lookup(ctx, w.Resource.GroupVersionResource, w.Namespace, w.Name)
		if claim != nil {
			w.Claim = claim
		}
		return !w.ZeroMayBeAutoscalers(), err
	}
	// At the timeout, the write is judged by what is known.
	_ = wait.PollUntilContextTimeout(w.req.Context(), pollEvery, rule.ScaledToZeroWait, true, isSettled)
	w.awaitedZero = true
}
