package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

const (
	guardsAtOnce = 8
	// guardTimeout is for all guards together, so that a dead node does not hold up the scan.
	guardTimeout = 10 * time.Second
	// handover is how long the operator's old pod may go on resetting once the guarded one has started.
	handover = time.Minute
)

// guardedOperator is a row of `replicaguard status`, with the operator's last write to each autoscaled workload.
type guardedOperator struct {
	guards.Row
	// since is when its requests began to go through the guard's present pods.
	since  time.Time
	writes map[evidence.Key]guardedWrite
}

type guardedWrite struct {
	at   time.Time
	mode policy.Mode
}

type guardedOperators []*guardedOperator

func (s *scanner) findGuards(ctx context.Context) []*guards.Guard {
	s.Progress.Update("Looking for guards")
	var found guards.Found
	err := s.inAllNamespaces(func(namespace string) (err error) {
		found, err = guards.Search(ctx, s.client, namespace, "")
		return err
	})
	if err != nil {
		s.note("may have left out guards that are installed already: %v", err)
	} else if found.RecordsErr != nil {
		s.note("may have left out guards that are lost: %v", found.RecordsErr)
	}
	return found.Guards
}

// askGuards reads the status of each guard whose operator could write a subject.
func (s *scanner) askGuards(
	ctx context.Context, found []*guards.Guard, inv *inventory, subjects []subject,
) (all guardedOperators) {
	ctx, cancel := context.WithTimeout(ctx, guardTimeout)
	defer cancel()
	var mu sync.Mutex
	var failures []string
	var asking errgroup.Group
	asking.SetLimit(guardsAtOnce)
	for _, g := range found {
		if !g.Gateway && !inv.couldWrite(g.ID, subjects) {
			continue
		}
		asking.Go(func() error {
			report := g.Status(ctx, evidence.DefaultPeriod)
			mu.Lock()
			defer mu.Unlock()
			for _, problem := range report.Problems {
				if problem.Kind == evidence.Unreachable && g.Runs() {
					failures = append(failures, fmt.Sprintf("the %s: %s", g, problem.Message))
					break
				}
			}
			for _, row := range report.Rows {
				all = append(all, newGuardedOperator(g, row, report))
			}
			return nil
		})
	}
	_ = asking.Wait() // A failure becomes a note.
	if len(failures) > 0 {
		s.note("left out the status of %s, such as %s", text.Count(len(failures), "guard"), slices.Min(failures))
	}
	slices.SortFunc(all, func(a, b *guardedOperator) int {
		return cmp.Or(cmp.Compare(a.Guard, b.Guard), cmp.Compare(a.Caller, b.Caller))
	})
	return all
}

func newGuardedOperator(g *guards.Guard, row guards.Row, reported guards.Report) *guardedOperator {
	o := &guardedOperator{Row: row, writes: map[evidence.Key]guardedWrite{}}
	if len(g.Replicas) > 0 {
		o.since = startOf(g.Replicas[len(g.Replicas)-1])
	}
	// A gateway may have run for long before the operator was pointed at it.
	if g.Gateway {
		o.since = later(o.since, reported.Operator(row.Caller).FirstRequest)
	}
	for _, w := range reported.Workloads {
		key := w.Key
		key.Caller = ""
		if w.Caller == row.Caller && w.Autoscaler != "" {
			o.writes[key] = guardedWrite{w.LastWrite, policy.Mode(w.Mode)}
		}
	}
	return o
}

// startOf prefers the container's first start to the pod's creation, since pulling the image takes time.
func startOf(replica guards.Replica) time.Time {
	pod := replica.Pod
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		running := container.State.Running
		if container.Name == replica.Container.Name && running != nil && container.RestartCount == 0 {
			return later(pod.CreationTimestamp.Time, running.StartedAt.Time)
		}
	}
	return pod.CreationTimestamp.Time
}

// serving finds the guard of an operator, which may be nil.
func (all guardedOperators) serving(operator *Operator) *guardedOperator {
	if operator == nil {
		return nil
	}
	name, account := operator.id().Argument(), operator.Namespace+"/"+operator.ServiceAccount
	for _, g := range all {
		if g.Kind == guards.KindGateway && g.Caller == account ||
			g.Kind == guards.KindSidecar && g.Namespace == operator.Namespace && g.Name == name {
			return g
		}
	}
	return nil
}

// writing finds the guard that saw the latest write to a workload.
func (all guardedOperators) writing(key evidence.Key) (found *guardedOperator) {
	for _, g := range all {
		if write, seen := g.writes[key]; seen && (found == nil || write.at.After(found.writes[key].at)) {
			found = g
		}
	}
	return found
}

// rowFor returns the row with the state for one workload, whose autoscaler or route may set a mode of its own.
func (g *guardedOperator) rowFor(key evidence.Key) *guards.Row {
	row := g.Row
	if state, weaker := weakerModes[g.writes[key].mode]; weaker && enforces(row.State) {
		row.Fault = guards.Fault{State: state}
	}
	return &row
}

var weakerModes = map[policy.Mode]guards.State{policy.Audit: guards.Audit, policy.Pass: guards.Paused}

func enforces(state guards.State) bool { return state == guards.Guarded || state == guards.Stuck }

func isBroken(row *guards.Row) bool {
	return row != nil && row.State.IsBroken()
}

// hasEnded reports whether the guard has ended the fight that the snapshot and the Events show: the offending write
// came before the guard, or went through it. isWriter says that the guard's operator is taken to be the writer.
func (g *guardedOperator) hasEnded(w *Workload, isWriter bool) bool {
	at := w.culprit.at
	// A guard that could not be asked is trusted only against Events, which outlast a fight by an hour.
	trusted := enforces(w.Guard.State) || w.Guard.State == guards.Unknown && w.EventResets > 0
	if at.IsZero() || !trusted || w.Resets > 0 {
		return false
	}
	wentThrough := (isWriter || w.State == Suspect) && !at.After(g.writes[w.subject().Key].at.Add(clockSlack))
	return wentThrough || !at.After(g.since.Add(handover))
}
