package proxy

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/decision"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/rule"
)

// maxNoteTries is for an object that keeps changing, as a Deployment does during a rollout.
const maxNoteTries = 10

// noteAfterwards records the wishes that an accepted write could not carry itself. That makes
// a new version of the object, so the reply is then read again.
func (p *Proxy) noteAfterwards(w *write, plan rule.Plan, resp *http.Response) {
	if plan.Unnoted == nil {
		return
	} else if w.DryRun {
		exchangeOf(w.req).unnoted = plan.Unnoted
		return
	}
	// The write has landed, so its note must too, even if the caller hangs up.
	client := p.callers.As(w.identity)
	if err := patchNote(context.WithoutCancel(w.req.Context()), client, &w.Write, *plan.Unnoted); err != nil {
		err = fmt.Errorf("cannot note what %s asked for, so an older request still counts: %w; check that its account may patch %s", rule.Who(w.Caller), err, w.Resource.Resource)
		p.problems.record(w, rule.Concerning(decision.RuleFailed, plan.Decision.Object, err))
		return
	}
	again, err := client.Open(w.req.Context(), kube.Call{Path: pathOf(&w.Write, w.Live()), Accept: w.req.Header.Get("Accept")}) //nolint:bodyclose // it becomes the body of resp
	if err == nil {
		_ = resp.Body.Close()
		resp.Body = again.Body
		resp.Header.Del("Content-Encoding")
		replaceBody(resp, again.Body)
	}
}

func patchNote(ctx context.Context, client *kube.Client, w *rule.Write, wishes asked.Entry) (err error) {
	for range maxNoteTries {
		workload, readErr := readObject(ctx, client, w, w.Workload())
		if readErr != nil {
			return readErr
		}
		_, _, err = client.Read(ctx, kube.Call{
			Method: http.MethodPatch, Path: pathOf(w, w.Workload()), Query: url.Values{"fieldManager": {kube.FieldManager}},
			ContentType: string(types.MergePatchType), Body: w.Subject().Patch(workload, wishes),
		})
		if !kube.Refused(err, http.StatusConflict) {
			break
		}
	}
	return err
}
