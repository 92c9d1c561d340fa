package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"replicaguard.io/replicaguard/internal/kube"
)

const (
	// eventLifetime is the API server's default. An Event that comes back later brings its old count along.
	eventLifetime = time.Hour
	// eventBurst is how many Events a controller sends about one object before it drops all but one in five minutes.
	eventBurst = 25
	// maxEvents bounds the Events that are kept of one log.
	maxEvents = 50
)

// scaleEvent is one Event: a scale to one size, perhaps repeated.
type scaleEvent struct {
	size, times int64
	first, last time.Time
	// replicaSet and down are stated by a Deployment's Events.
	replicaSet string
	down       bool
	// outOfRange says that the HPA found the workload beyond minReplicas or maxReplicas.
	outOfRange bool
	// combined says that the Event stands for other sizes too, and batched that its count is sent late.
	combined, batched bool
}

// eventLogs are the Events of a workload, and those of its autoscalers.
type eventLogs struct{ own, autoscalers eventLog }

type eventLog struct {
	events []scaleEvent
	total  int64
	// incomplete says that scales may have gone unrecorded.
	incomplete bool
}

func (l *eventLog) add(e scaleEvent) {
	l.total += e.times
	l.incomplete = l.incomplete || e.combined || e.batched || l.total >= eventBurst
	if len(l.events) < maxEvents {
		l.events = append(l.events, e)
	}
}

// scaleMessages has the size in the last group. Kubernetes has written "to 2", "to 2 from 5" and "from 5 to 2".
var scaleMessages = map[string]*regexp.Regexp{
	"ScalingReplicaSet":          regexp.MustCompile(`^Scaled (up|down) replica set (\S+)(?: from \d+)? to (\d+)`),
	"SuccessfulRescale":          regexp.MustCompile(`^New size: (\d+)`),
	"KEDAScaleTargetActivated":   regexp.MustCompile(` from \d+ to (\d+)`),
	"KEDAScaleTargetDeactivated": regexp.MustCompile(` from \d+ to (\d+)`),
}

func parseScaleEvent(event *corev1.Event) (scaleEvent, bool) {
	pattern := scaleMessages[event.Reason]
	if pattern == nil {
		return scaleEvent{}, false
	}
	message, combined := strings.CutPrefix(event.Message, "(combined from similar events): ")
	groups := pattern.FindStringSubmatch(message)
	if groups == nil {
		return scaleEvent{}, false
	}
	size, err := strconv.ParseInt(groups[len(groups)-1], 10, 32)
	e := scaleEvent{
		size: size, times: int64(max(event.Count, 1)), combined: combined,
		first: cmp.Or(event.FirstTimestamp.Time, event.EventTime.Time),
		last:  cmp.Or(event.LastTimestamp.Time, event.EventTime.Time),
		outOfRange: strings.Contains(message, "below Spec.MinReplicas") ||
			strings.Contains(message, "above Spec.MaxReplicas"),
	}
	if event.Reason == "ScalingReplicaSet" {
		e.down, e.replicaSet = groups[1] == "down", groups[2]
	}
	if series := event.Series; series != nil {
		e.times, e.last, e.batched = int64(max(series.Count, 1)), series.LastObservedTime.Time, true
	}
	return e, err == nil
}

// readEvents judges each workload by its own scaling Events and those of its autoscalers, from one list.
func (s *scanner) readEvents(ctx context.Context) {
	if s.result.Count(Unknown) == len(s.result.Workloads) {
		return
	}
	logs := map[*Workload]*eventLogs{}
	// The key of an autoscaler has no UID, so the Events of one that it replaced count too.
	type involved struct {
		kind, namespace, name string
		uid                   types.UID
	}
	byObject := map[involved]*eventLog{}
	for _, w := range s.result.Workloads {
		logs[w] = &eventLogs{}
		byObject[involved{w.Kind, w.Namespace, w.Name, w.last.uid}] = &logs[w].own
		for _, a := range w.autoscalers {
			byObject[involved{a.Kind, w.Namespace, a.Name, ""}] = &logs[w].autoscalers
		}
	}
	// The server leaves out the Events of pods, which are most of a cluster's.
	const selector = "type=Normal,involvedObject.kind!=Pod,involvedObject.kind!=ReplicaSet"
	events := kube.Resource("", "v1", "events").In(s.Namespace)
	_, err := s.list(ctx, events, selector, kube.Decoding(func(event *corev1.Event) {
		about := event.InvolvedObject
		log := cmp.Or(
			byObject[involved{about.Kind, about.Namespace, about.Name, ""}],
			byObject[involved{about.Kind, about.Namespace, about.Name, about.UID}])
		if e, ok := parseScaleEvent(event); ok && log != nil {
			log.add(e)
		}
	}))
	if err != nil {
		// With only a part of them, the autoscaler's own scales could be mistaken for resets.
		s.note("left out the scaling Events, which show resets that the autoscaler has already undone: %v", err)
		return
	}
	for w, log := range logs {
		w.judgeEvents(log, time.Now())
	}
}

var quotedReplicaSet = regexp.MustCompile(`(?i)replica ?set "([^"]+)"`)

// soleReplicaSet reads the name off the Progressing condition, which saves listing ReplicaSets.
func soleReplicaSet(object *unstructured.Unstructured) string {
	var status struct {
		Replicas, UpdatedReplicas int64
		Conditions                []struct{ Type, Message string }
	}
	encoded, _ := json.Marshal(object.Object["status"]) // It came from JSON.
	if json.Unmarshal(encoded, &status) != nil || status.UpdatedReplicas < status.Replicas {
		return ""
	}
	for _, condition := range status.Conditions {
		groups := quotedReplicaSet.FindStringSubmatch(condition.Message)
		if condition.Type == "Progressing" && groups != nil {
			return groups[1]
		}
	}
	return ""
}
