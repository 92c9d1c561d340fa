package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

const (
	component = "replicaguard"
	// eventPace is the least time between two writes of any Events.
	eventPace = 200 * time.Millisecond
	// The pause between two writes of one Event doubles from the first to the longest.
	firstEventPause, longestEventPause = time.Second, time.Minute
	eventTimeout                       = 10 * time.Second
	lastFlushTimeout                   = 2 * time.Second
)

// eventKey is what the occurrences that share an Event have in common.
type eventKey struct {
	object         finding.Object
	caller, reason string
	warning        bool
}

// series is an Event as it should be. sent is the count that the server has.
type series struct {
	eventKey
	name, message string
	first, last   time.Time
	count, sent   int32
	pause         time.Duration
	due           time.Time
}

// eventQueue aggregates occurrences, which Run writes at a bounded rate. client-go's recorder drops
// what exceeds its rate, so its count falls behind for good; here a count is only ever late.
type eventQueue struct {
	added chan struct{}

	mu     sync.Mutex
	series *simplelru.LRU[eventKey, *series]
}

func newEventQueue() *eventQueue {
	table, _ := simplelru.NewLRU[eventKey, *series](evidence.MaxWorkloads, nil) // It fails only for a size below 1.
	return &eventQueue{added: make(chan struct{}, 1), series: table}
}

func (q *eventQueue) add(key eventKey, message string) {
	// Without a kind, kubectl could not show the Event with its object.
	if key.object.Kind == "" {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	s, found := q.series.Get(key)
	if !found {
		prefix := strings.TrimRight(key.object.Name[:min(len(key.object.Name), 200)], ".-")
		s = &series{eventKey: key, name: prefix + "." + component + "-" + rand.String(10), first: now}
		q.series.Add(key, s)
	}
	if now.Sub(s.last) > longestEventPause {
		s.pause = firstEventPause
	}
	// A problem's message may have a command after it.
	s.message, s.last = text.Clip(message, 2*finding.MaxText), now
	s.count++
	select {
	case q.added <- struct{}{}:
	default:
	}
}

// next returns the series with unsent occurrences that is due first, or nil, and a copy to read without the lock.
func (q *eventQueue) next() (next *series, copied series) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, s := range q.series.Values() {
		if s.count != s.sent && (next == nil || s.due.Before(next.due)) {
			next, copied = s, *s
		}
	}
	return next, copied
}

// Run writes Events until ctx ends, and then for a moment more those that still wait.
func (r *Reporter) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		s, copied := r.events.next()
		for ; s == nil; s, copied = r.events.next() {
			select {
			case <-ctx.Done():
				return
			case <-r.events.added:
			}
		}
		if !time.Now().Before(copied.due) {
			r.sendEvent(ctx, s, copied)
		}
	}, eventPace)

	flush := func(ctx context.Context) (done bool, _ error) {
		s, copied := r.events.next()
		return s == nil || !r.sendEvent(ctx, s, copied), nil
	}
	_ = wait.PollUntilContextTimeout(context.WithoutCancel(ctx), eventPace, lastFlushTimeout, true, flush)
}

// sendEvent reports false if the write should be tried again.
func (r *Reporter) sendEvent(ctx context.Context, s *series, copied series) bool {
	err := copied.write(ctx, r.options.Client)
	// Trying again cannot help an Event that is invalid, or whose namespace is going or gone.
	permanent := apierrors.IsInvalid(err) || apierrors.IsNotFound(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if !permanent && ctx.Err() == nil {
		r.reportEventResult(err)
	}
	r.events.mu.Lock()
	defer r.events.mu.Unlock()
	s.due, s.pause = time.Now().Add(s.pause), min(2*s.pause, longestEventPause)
	if err == nil || permanent {
		s.sent = copied.count
	}
	return err == nil || permanent
}

func (r *Reporter) reportEventResult(err error) {
	if err == nil {
		r.metrics.events.WithLabelValues("ok").Inc()
		r.Report(finding.Resolved{Kind: finding.MissingPermission, Subject: evidence.EventsSubject})
		return
	}
	r.metrics.events.WithLabelValues("error").Inc()
	if missing, ok := errors.AsType[*kube.MissingPermissionError](err); ok {
		message := fmt.Sprintf("replicaguard may not %s, so kubectl describe will not show what it did; "+
			"allow its account to create and patch events", missing.Permission)
		r.Report(finding.Problem{Kind: finding.MissingPermission, Subject: evidence.EventsSubject, Message: message})
	} else {
		r.options.Log.Warn("could not record an Event", "error", err)
	}
}

func (s series) write(ctx context.Context, client *kube.Client) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	event := s.toEvent()
	collection := kube.Resource("", "v1", "events").In(event.Namespace)
	patch := func() error {
		return client.Patch(ctx, collection.Named(s.name), struct {
			Count         int32       `json:"count"`
			Message       string      `json:"message"`
			LastTimestamp metav1.Time `json:"lastTimestamp"`
		}{event.Count, event.Message, event.LastTimestamp})
	}
	if s.sent > 0 {
		// The server drops an Event an hour after its last change.
		if err := patch(); !apierrors.IsNotFound(err) {
			return err
		}
	}
	err := client.Create(ctx, collection, event, nil)
	if apierrors.IsAlreadyExists(err) {
		return patch()
	}
	return err
}

func (s series) toEvent() *corev1.Event {
	host, _ := os.Hostname() // In a pod this is the pod's name. It is only a hint.
	event := &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(s.object.Namespace, metav1.NamespaceDefault), Name: s.name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: schema.GroupVersion{Group: s.object.Group, Version: s.object.Version}.String(),
			Kind:       s.object.Kind, Namespace: s.object.Namespace, Name: s.object.Name, UID: types.UID(s.object.UID),
		},
		Type: corev1.EventTypeNormal, Reason: s.reason, Message: s.message,
		Count: s.count, FirstTimestamp: metav1.NewTime(s.first), LastTimestamp: metav1.NewTime(s.last),
		Source:              corev1.EventSource{Component: component},
		ReportingController: component, ReportingInstance: host,
	}
	if s.warning {
		event.Type = corev1.EventTypeWarning
	}
	return event
}
