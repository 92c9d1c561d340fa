package report

import (
	"context"
	"os"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/recent"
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

// event is one occurrence. Those with the same object, caller and reason share an Event.
type event struct {
	object          finding.Object
	caller          string
	reason, message string
	warning         bool
}

type seriesKey struct {
	object         finding.Object
	caller, reason string
}

// series is an Event as it should be, and how far the server has been told.
type series struct {
	event
	name        string
	first, last time.Time
	count, sent int32
	pause       time.Duration
	due         time.Time
}

// events aggregates occurrences and writes them at a bounded rate. client-go's recorder drops what
// exceeds its rate, so its count falls behind for good; here a count is only ever late.
type events struct {
	client *kube.Client
	// result hears the outcome of each write.
	result func(error)
	wake   chan struct{}

	mu     sync.Mutex
	series *recent.Map[seriesKey, series]
}

func newEvents(result func(error)) *events {
	return &events{result: result, wake: make(chan struct{}, 1), series: recent.New[seriesKey, series](maxEventSeries)}
}

func (e *events) add(occurred event, now time.Time) {
	// Without a kind, kubectl could not show the Event with its object.
	if occurred.object.Kind == "" {
		return
	}
	// A problem's message may have a command after it.
	occurred.message = clip(occurred.message, 2*maxTextLength)
	e.mu.Lock()
	defer e.mu.Unlock()
	s, _ := e.series.Touch(seriesKey{occurred.object, occurred.caller, occurred.reason})
	if s.count == 0 {
		s.name, s.first = eventName(occurred.object.Name), now
	}
	if now.Sub(s.last) > longestEventPause {
		s.pause = firstEventPause
	}
	s.event, s.last = occurred, now
	s.count++
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func eventName(object string) string {
	return strings.TrimRight(object[:min(len(object), 200)], ".-") + "." + component + "-" + rand.String(10)
}

func (e *events) run(ctx context.Context) {
	for ctx.Err() == nil {
		next, found := e.next()
		wait, wake := eventPace, e.wake
		switch {
		case !found:
			wait = time.Hour
		case time.Now().Before(next.due):
			wait = time.Until(next.due)
		default:
			e.send(ctx, next)
			wake = nil
		}
		select {
		case <-ctx.Done():
		case <-wake:
			// A hot loop wakes this on every write, so look again no faster than the pace.
			time.Sleep(eventPace / 10)
		case <-time.After(wait):
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastFlushTimeout)
	defer cancel()
	for next, found := e.next(); found && e.send(ctx, next); next, found = e.next() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(eventPace):
		}
	}
}

// next returns a copy of the series with news whose turn comes first.
func (e *events) next() (next series, found bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.series.All() {
		if s.count != s.sent && (!found || s.due.Before(next.due)) {
			next, found = *s, true
		}
	}
	return next, found
}

func (e *events) send(ctx context.Context, snapshot series) (ok bool) {
	err := e.write(ctx, snapshot)
	// Trying again cannot help an Event that is invalid, or whose namespace is going or gone.
	hopeless := apierrors.IsInvalid(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if !hopeless && ctx.Err() == nil {
		e.result(err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.series.Peek(seriesKey{snapshot.object, snapshot.caller, snapshot.reason}); s != nil && s.name == snapshot.name {
		s.due, s.pause = time.Now().Add(s.pause), min(2*s.pause, longestEventPause)
		if err == nil || hopeless {
			s.sent = snapshot.count
		}
	}
	return err == nil || hopeless
}

func (e *events) write(ctx context.Context, s series) error {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	event := s.toEvent()
	collection := kube.Resource("", "v1", "events").In(event.Namespace)
	patch := func() error {
		return e.client.Patch(ctx, collection.Named(s.name), struct {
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
	err := e.client.Create(ctx, collection, event, nil)
	if apierrors.IsAlreadyExists(err) {
		return patch()
	}
	return err
}

func (s series) toEvent() *corev1.Event {
	host, _ := os.Hostname() // In a pod this is the pod's name. It is only a hint.
	event := &corev1.Event{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Event"},
		ObjectMeta: metav1.ObjectMeta{Namespace: s.object.Namespace, Name: s.name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: schema.GroupVersion{Group: s.object.Group, Version: s.object.Version}.String(), Kind: s.object.Kind,
			Namespace: s.object.Namespace, Name: s.object.Name, UID: types.UID(s.object.UID),
		},
		Type: corev1.EventTypeNormal, Reason: s.reason, Message: s.message,
		Count: s.count, FirstTimestamp: metav1.NewTime(s.first), LastTimestamp: metav1.NewTime(s.last),
		Source:              corev1.EventSource{Component: component},
		ReportingController: component, ReportingInstance: host,
	}
	if s.warning {
		event.Type = corev1.EventTypeWarning
	}
	if event.Namespace == "" {
		event.Namespace = metav1.NamespaceDefault
	}
	return event
}
