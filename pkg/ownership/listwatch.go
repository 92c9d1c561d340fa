package ownership

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"replicaguard.io/replicaguard/internal/kube"
)

// IsWatchListSemanticsUnSupported keeps the reflector on paged lists, which every supported server has.
func (*source) IsWatchListSemanticsUnSupported() bool { return true }

// list ignores the reflector's resourceVersion. A stale list could miss an autoscaler,
// and the server does not page one from its cache.
func (s *source) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	var items []*watched
	list := &metainternal.List{}
	err := s.client.Confirm(ctx, func() (err error) {
		items, list.ListMeta, err = s.page(ctx, s.namespace, url.Values{"continue": {options.Continue}})
		return err
	}, http.StatusForbidden)
	switch {
	case kube.Refused(err, http.StatusGone):
		// Told of a 410, the pager would ask for the whole list at once, and take the one page that it gets for that.
		return nil, errors.New("the list expired between two pages")
	case kube.Refused(err, http.StatusForbidden):
		// Kept, an autoscaler that is then deleted would hold its workload's count for good.
		s.mayNotList.Store(true)
		s.store.forget()
	case err == nil:
		s.mayNotList.Store(false)
	}
	for _, item := range items {
		list.Items = append(list.Items, item)
	}
	return list, err
}

func (s *source) page(ctx context.Context, namespace string, query url.Values) ([]*watched, metav1.ListMeta, error) {
	query.Set("limit", kube.PageSize)
	page, err := kube.ReadPage(ctx, s.client, kube.Call{Path: s.in(namespace).Path(), Query: query}, s.kind.decode)
	return page.Items, page.ListMeta, err
}

func (s *source) watch(ctx context.Context, options metav1.ListOptions) (watcher watch.Interface, err error) {
	err = s.client.Confirm(ctx, func() (err error) {
		watcher, err = s.client.Watch(ctx, s.in(s.namespace), options, func(data []byte) (runtime.Object, error) { return s.kind.decode(data) })
		return err
	}, http.StatusForbidden)
	// The reflector retries some failures by itself, and those must be reported too.
	s.report(ctx, err)
	return watcher, err
}
