package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/asked"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/reply"
	"replicaguard.io/replicaguard/internal/rule"
	"replicaguard.io/replicaguard/internal/serve/feeds"
	"replicaguard.io/replicaguard/pkg/ownership"
	"replicaguard.io/replicaguard/pkg/rewrite"
)

const (
	maxScans     = 2
	scanPageSize = "200"
	onlyMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	// policyPoll is how soon a new policy ends the watches that it bears on.
	policyPoll = time.Second
)

func feedOf(req *http.Request) feeds.Key {
	x, query := exchangeOf(req), req.URL.Query()
	// A key outlives the request, whose line may be long. The server refuses any name that this cuts short.
	own := func(name string) string {
		return strings.Clone(name[:min(len(name), validation.DNS1123SubdomainMaxLength)])
	}
	return feeds.Key{
		Caller: x.caller, Namespace: own(x.info.Namespace),
		Resource:  schema.GroupVersionResource{Group: own(x.info.APIGroup), Version: own(x.info.APIVersion), Resource: own(x.info.Resource)},
		Selectors: maphash.Comparable(hashSeed, [2]string{query.Get("labelSelector"), query.Get("fieldSelector")}),
	}
}

// views reports whether any route has the caller shown what it asked for in a resource.
func views(p *Policy, caller string, resource schema.GroupResource) bool {
	for route := range p.RoutesOf(caller) {
		if route.Views(resource) {
			return true
		}
	}
	return false
}

// viewSettings returns all in the policy that bears on what a caller is shown of a resource, or "" if it sees the truth.
func viewSettings(p *Policy, caller string, resource schema.GroupResource) (settings string) {
	if !views(p, caller, resource) {
		return ""
	}
	for route := range p.RoutesOf(caller) {
		settings += fmt.Sprintln(route.Namespaces, route.Views(resource), route.Mode, route.ModeUnder(policy.Enforce), route.Zero, route.WriteBack)
	}
	return settings
}

// feed sends a list or a watch. Where the caller's cache may hold what it is no longer shown, a watch that
// resumes gets 410 Gone, and the list that follows is made fresh enough to watch from.
func (p *Proxy) feed(req *http.Request, next http.RoundTripper) (*http.Response, error) {
	x, key, query := exchangeOf(req), feedOf(req), req.URL.Query()
	from, _ := strconv.ParseUint(query.Get("resourceVersion"), 10, 64) // with none, it starts afresh
	resumes := x.info.Verb == "watch" && from > 0 && query.Get("sendInitialEvents") != "true"
	settings, builtIn := viewSettings(x.policy, x.caller, key.Resource.GroupResource()), ownership.BuiltIn(key.Resource.GroupResource())
	if !x.info.IsResourceRequest || !p.covers(x.info.Namespace) || query.Get("continue") != "" || query.Get("resourceVersionMatch") == string(metav1.ResourceVersionMatchExact) {
		return next.RoundTrip(req)
	}
	// An informer states a version when it lists. Any other list says nothing of what its cache holds.
	fillsCache := x.info.Verb == "watch" || query.Has("resourceVersion")
	// A watch that resumes on a new proxy may come from one that had the view on.
	floor, err := p.feeds.Floor(key, settings, settings == "" && (!resumes || !builtIn), func() (uint64, error) { return p.takeFloor(req, settings != "") })
	if _, refused := errors.AsType[*kube.RefusalError](err); err != nil && settings != "" && (!refused || kube.Refused(err, retriable...)) {
		return nil, unavailable("cannot list to see where a watch may resume: %v", err)
	}
	if !resumes && query.Get("resourceVersion") != "" && from < floor.Version {
		// The server's cache of a quiet resource may stay below the floor for good.
		if query.Del("resourceVersion"); !query.Has("sendInitialEvents") {
			query.Del("resourceVersionMatch")
		}
		req.URL.RawQuery = query.Encode()
	}

	resp, failure := next.RoundTrip(req)
	switch {
	case failure != nil || !accepted(resp) && resp.StatusCode != http.StatusSwitchingProtocols:
	case resumes && !floor.Admits(from):
		replaceBody(resp, bytes.NewReader(expiredEvent(req, resp)))
	case !resumes && err == nil && (settings != "" || floor.Version > 0 || builtIn && fillsCache):
		p.feeds.Listed(key, floor)
	}
	return resp, failure
}

// expiredEvent is the one with which a watch tells its client to list again.
func expiredEvent(req *http.Request, resp *http.Response) []byte {
	gone := apierrors.NewResourceExpired("replicaguard: what this caller is shown has changed since that resource version; list again")
	return reply.FailedWatch(gone.ErrStatus, cmp.Or(resp.Header.Get("Content-Type"), req.Header.Get("Accept")), shapeOf(exchangeOf(req), resp))
}

var retriable = []int{http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusServiceUnavailable, http.StatusGatewayTimeout}

// takeFloor returns the present version of what a request lists or watches. For a caller that sees the truth,
// it returns 0 unless a note shows that it may once have seen something else.
func (p *Proxy) takeFloor(req *http.Request, viewed bool) (uint64, error) {
	x, given := exchangeOf(req), req.URL.Query()
	query := url.Values{"limit": {"1"}, "labelSelector": given["labelSelector"], "fieldSelector": given["fieldSelector"]}
	if !viewed {
		if err := p.scans.Acquire(req.Context(), 1); err != nil {
			return 0, err
		}
		defer p.scans.Release(1)
		query.Set("limit", scanPageSize)
	}
	call := kube.Call{Path: kube.Ref{GroupVersionResource: x.resource().GroupVersionResource, Namespace: x.info.Namespace}.Path(), Query: query, Accept: onlyMetadata}
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []struct {
				Metadata struct{ Annotations map[string]string }
			}
		}
		if err := p.callers.As(identityOf(req.Header)).Decode(req.Context(), call, &page); err != nil {
			return 0, err
		}
		noted := viewed
		for _, item := range page.Items {
			noted = noted || asked.ShowsCountTo(item.Metadata.Annotations[asked.Key], x.caller)
		}
		if noted || page.Metadata.Continue == "" {
			version, _ := strconv.ParseUint(page.Metadata.ResourceVersion, 10, 64) // with none, there is no floor
			if !noted {
				version = 0
			}
			return version, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// showsDifferently reports whether a change of a workload's autoscaler changes what the caller of a watch is shown of it.
func (p *Proxy) showsDifferently(ctx context.Context, watch *feeds.Watch, target ownership.Target, before, after *ownership.Autoscaler) bool {
	w := rule.Write{Caller: watch.Caller, Resource: rewrite.Resource{GroupVersionResource: watch.Resource}, Namespace: target.Namespace, Name: target.Name}
	w.Route, _ = p.options.Policy().Match(w.Caller, w.Namespace)
	if !w.Route.Views(w.Resource.GroupResource()) || len(content.IsPathSegmentName(w.Name)) > 0 {
		return false
	}
	workload, err := readObject(ctx, watch.Client, &w, w.Workload())
	if err != nil || p.locate(ctx, &w) != nil {
		return !kube.Refused(err, http.StatusNotFound)
	}
	shownUnder := func(a *ownership.Autoscaler) []rewrite.Member {
		if w.Claim = nil; a != nil {
			w.Claim = &ownership.Claim{Autoscaler: *a}
		}
		if sight := w.View(); sight != nil {
			return sight.Workload(workload)
		}
		return nil
	}
	return !reflect.DeepEqual(shownUnder(before), shownUnder(after))
}

func (p *Proxy) followPolicy(ctx context.Context) {
	var last *Policy
	wait.UntilWithContext(ctx, func(context.Context) {
		if now := p.options.Policy(); now != last {
			last = now
			p.endWatchesThatThePolicyChanges()
		}
	}, policyPoll)
}

func (p *Proxy) endWatchesThatThePolicyChanges() {
	now := p.options.Policy()
	p.feeds.EndIf(func(w *feeds.Watch) bool {
		return w.Settings != viewSettings(now, w.Caller, w.Resource.GroupResource())
	})
}
