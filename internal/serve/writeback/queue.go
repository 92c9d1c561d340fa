// Package writeback copies a kept count into the resource that owns the workload, off the path of requests.
package writeback

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"replicaguard.io/replicaguard/internal/finding"
)

// Both bound memory while the server is slow.
const (
	maxSubjects = 1000
	maxAtOnce   = 64
)

// Queue runs the jobs of one workload and rule in turn, and those of others beside them, so that
// a slow owner holds up only its own. Of the jobs that wait for their turn, the latest wins.
type Queue struct {
	started chan string
	slots   *semaphore.Weighted

	mu sync.Mutex
	// waiting has a key for each subject that has a goroutine, and the job that it is to run next, if any.
	waiting map[string]*Job
}

// NewQueue starts nothing.
func NewQueue() *Queue {
	return &Queue{started: make(chan string, maxSubjects), slots: semaphore.NewWeighted(maxAtOnce), waiting: map[string]*Job{}}
}

// Add does not block. No job is tried again: until one lands, the operator's next write is corrected too, and brings a new one.
func (q *Queue) Add(job Job) {
	if !q.offer(&job) {
		job.report(errors.New("too many are waiting; check that the API server answers"))
	}
}

func (q *Queue) offer(job *Job) bool {
	subject := job.subject()
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, running := q.waiting[subject]; !running {
		if len(q.waiting) == maxSubjects {
			return false
		}
		q.started <- subject
	}
	q.waiting[subject] = job
	return true
}

// Run works until ctx ends, and returns when its goroutines have.
func (q *Queue) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return
		case subject := <-q.started:
			running.Go(func() { q.drain(ctx, subject) })
		}
	}
}

func (q *Queue) drain(ctx context.Context, subject string) {
	if q.slots.Acquire(ctx, 1) != nil {
		return
	}
	defer q.slots.Release(1)
	for job := q.next(subject); job != nil; job = q.next(subject) {
		owner, err := job.run(ctx)
		if errors.Is(err, errUnwanted) {
			slog.Debug("write-back dropped", "subject", subject, "reason", err)
			err = nil
		}
		if owner != "" {
			job.Report(finding.WroteBack{Kept: job.Kept, Owner: owner})
		}
		if ctx.Err() == nil {
			job.report(err)
		}
	}
}

func (q *Queue) next(subject string) *Job {
	q.mu.Lock()
	defer q.mu.Unlock()
	job := q.waiting[subject]
	if q.waiting[subject] = nil; job == nil {
		delete(q.waiting, subject)
	}
	return job
}

func (j *Job) report(err error) {
	if err == nil {
		j.Report(finding.Resolved{Kind: finding.WriteBackFailed, Subject: j.subject()})
		return
	}
	j.Report(finding.Problem{
		Kind: finding.WriteBackFailed, Subject: j.subject(), Object: j.Kept.Object,
		Message: fmt.Sprintf("cannot write back the replica count of %s: %v", j.subject(), err),
	})
}
