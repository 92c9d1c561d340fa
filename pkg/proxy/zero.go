package proxy

import (
	"context"
	"fmt"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

// shutdownWithin is how long after a corrected 0 a caller may pause or delete the autoscaler to have the 0 sent.
const shutdownWithin = time.Minute

// correctedZero is a write of 0 that was corrected because the autoscaler would have undone it.
// An operator that shuts a workload down may write 0 first, and pause its ScaledObject second.
type correctedZero struct {
	*write
	decision Decision
	at       time.Time
}

// shutdowns completes the shutdowns that began with a corrected 0.
type shutdowns struct {
	resolver  *resolver
	upstream  *upstream
	publisher *publisher
	// zeros has each corrected write of 0 that is still the last count that its caller stated.
	zeros *lru.Cache[workloadKey, *correctedZero]
}

func newShutdowns(resolver *resolver, upstream *upstream, publisher *publisher) *shutdowns {
	zeros, _ := lru.New[workloadKey, *correctedZero](maxWorkloads) // It fails only for a size below 1.
	return &shutdowns{resolver: resolver, upstream: upstream, publisher: publisher, zeros: zeros}
}

// trackZero remembers an accepted write if it is a corrected 0. Any other count replaces that.
func (s *shutdowns) trackZero(w *write, d Decision) {
	setsCount := d.Outcome != finding.LeftAlone && (d.Outcome != "" || w.IsCreate)
	switch {
	case w.DryRun || w.IsStatusWrite || !setsCount:
	case d.Outcome.Holds() && d.Asked.Value == 0 && w.Claim != nil && w.Enforced() && w.Route.Zero == policy.ZeroAuto:
		s.zeros.Add(keyOf(&w.Write), &correctedZero{w.detached(), d, time.Now()})
	default:
		s.zeros.Remove(keyOf(&w.Write))
	}
}

// finish sends each corrected 0 whose autoscaler the request has paused or deleted, with the token of
// that request. An empty name stands for all autoscalers in the namespace.
func (s *shutdowns) finish(x *exchange, autoscaler string) {
	// The change has landed, so the 0 must too, even if the caller hangs up.
	ctx := context.WithoutCancel(x.Request.Context())
	for _, zero := range s.zeros.Values() {
		isAffected := zero.Caller == x.Caller && zero.Namespace == x.Info.Namespace &&
			(autoscaler == "" || autoscaler == zero.decision.Autoscaler.Name)
		if time.Since(zero.at) > shutdownWithin {
			// It holds the caller's token, so it should not outlast its use.
			s.zeros.Remove(keyOf(&zero.Write))
			continue
		}
		if !isAffected {
			continue
		}
		now, err := s.resolver.current(ctx, zero.write)
		// Of two concurrent requests, only the one that removes the entry sends the 0.
		if err == nil && zero.isShutDown(&now.Write) && s.zeros.Remove(keyOf(&now.Write)) {
			s.sendZero(ctx, s.upstream.callers.As(kube.IdentityOf(x.Request.Header)), zero)
		}
	}
}

// isShutDown reports whether the autoscaler that would have undone the 0 is now paused or gone.
func (z *correctedZero) isShutDown(now *rule.Write) bool {
	if now.Claim == nil {
		return true
	}
	// KEDA's HPA outlives its ScaledObject for a moment.
	autoscaler := now.Claim.Autoscaler
	stopped := autoscaler.Paused || autoscaler.Kind != z.decision.Autoscaler.Kind
	return stopped && !autoscaler.PausedAtNonzero && now.Decide(z.decision.Asked, z.decision.Live) == finding.ToZero
}

func (s *shutdowns) sendZero(ctx context.Context, client *kube.Client, zero *correctedZero) {
	w, d := zero.write, zero.decision
	call := countPatch(w, 0)
	var err error
	// The caller may have permission for only the verb that it used.
	if d.Write == string(rewrite.Put) {
		err = retry.OnError(retry.DefaultRetry, isConflict, func() error { return putZero(ctx, client, w, call) })
	} else {
		_, _, err = client.Read(ctx, call)
	}
	switch {
	case err == nil:
		d.Outcome, d.KeptFields, d.KeptFor = finding.ToZero, nil, nil
		s.publisher.publish(w, d, Resolved{Kind: finding.Stuck, Subject: w.StuckSubject()})
	case !kube.Refused(err, http.StatusNotFound):
		s.publisher.publish(w, rule.ProblemOrResolved(finding.RuleFailed, d.Object, fmt.Errorf(
			"%s wrote 0 and then stopped the autoscaler, but the 0 could not be sent: %w; scale it to 0 yourself",
			rule.Who(w.Caller), err)))
	}
}

func putZero(ctx context.Context, client *kube.Client, w *write, call kube.Call) error {
	live, err := fetch(ctx, client, w.Resource, kube.Call{Path: call.Path})
	if err != nil {
		return err
	}
	call.Method, call.ContentType = http.MethodPut, runtime.ContentTypeJSON
	call.Body, err = live.With([]rewrite.Member{rewrite.Integer(w.CountPath(), 0)})
	if err == nil {
		_, _, err = client.Read(ctx, call)
	}
	return err
}
