package server

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/evidence"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
)

const (
	// A change is saved after a moment, so that one write covers a burst of them.
	saveDelay = time.Second
	// Beyond a burst of saves there is one a minute.
	saveBurst = 10
	saveRate  = time.Minute
	// lastSaveTimeout must fit into a pod's grace period.
	lastSaveTimeout = 2 * time.Second
	// A process that has saved nothing for this long is taken to have crashed.
	crashedAfter = 3 * evidence.SaveEvery
)

// recordSync keeps this process in step with the guard's record. It saves snapshots there, takes over
// those of processes that have ended, and applies the mode overrides.
type recordSync struct {
	// client has the guard's own identity.
	client   *kube.Client
	workload guard.Workload
	// address is the admin port's.
	address string
	tracker *evidence.Tracker
	policy  *livePolicy
	// markLoaded lets writes proceed, once the overrides and the operator's image are known or cannot be read.
	markLoaded func()

	// self is this process, and saveFailed says that a failure to save has been logged.
	self       evidence.Process
	latest     recordUpdate
	saveFailed bool
}

// run keeps the record until ctx ends, and then saves once more.
func (r *recordSync) run(ctx context.Context) {
	updates := make(chan recordUpdate)
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { r.follow(ctx, updates) })

	r.self = r.tracker.Snapshot().Processes[0]
	saves, heartbeat := rate.NewLimiter(rate.Every(saveRate), saveBurst), time.Tick(evidence.SaveEvery)
	var saveDue, overrideEnds <-chan time.Time
	saveAfter := func(delay time.Duration) {
		if saveDue == nil {
			saveDue = time.After(max(delay, saves.Reserve().Delay()))
		}
	}
	for {
		select {
		case r.latest = <-updates:
			overrideEnds = r.applyOverrides()
			r.markLoaded()
			if r.latest.record == nil {
				r.tracker.SetRecord("")
				continue
			}
			r.tracker.SetRecord(r.latest.record.Name)
			if r.needsSave() {
				saveAfter(0)
			}
		case <-overrideEnds:
			overrideEnds = r.applyOverrides()
		case <-r.tracker.Changed():
			saveAfter(saveDelay)
		case <-heartbeat:
			saveAfter(0)
		case <-saveDue:
			saveDue = nil
			if !r.save(ctx, false) {
				saveAfter(saveDelay)
			}
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
			defer cancel()
			r.save(last, true)
			return
		}
	}
}

// applyOverrides returns a channel that delivers when the first of them ends.
func (r *recordSync) applyOverrides() <-chan time.Time {
	var overrides []policy.ModeOverride
	now := r.latest.clock.Now()
	if r.latest.record != nil {
		overrides = r.latest.record.Overrides(now)
	}
	if !slices.Equal(overrides, r.policy.Load().Switches) {
		slog.Info("the mode overrides have changed", "switches", overrides)
		r.policy.setOverrides(overrides)
		r.tracker.PolicyChanged()
	}
	if len(overrides) == 0 {
		return nil
	}
	first := slices.MinFunc(overrides, func(a, b policy.ModeOverride) int { return a.Until.Compare(b.Until) })
	return time.After(first.Until.Sub(now))
}

// needsSave reports whether the record lacks this process's snapshot, or has one to take over.
func (r *recordSync) needsSave() bool {
	snapshots := r.latest.record.Snapshots()
	isOwn := func(s evidence.Snapshot) bool { return s.Process().ID == r.self.ID }
	return slices.ContainsFunc(snapshots, r.hasGone) || !slices.ContainsFunc(snapshots, isOwn)
}

func (r *recordSync) hasGone(s evidence.Snapshot) bool {
	return s.Process().ID != r.self.ID && (s.Ended || r.replaces(s) || time.Since(s.Status.Now) > crashedAfter)
}

// replaces reports whether this process has the port that an earlier one had, which proves that one gone.
func (r *recordSync) replaces(s evidence.Snapshot) bool {
	return s.Process().Host == r.self.Host && s.Address == r.address && s.Process().Started.Before(r.self.Started)
}

// toInherit returns the snapshots of processes that have gone, and the Status of those not inherited yet.
func (r *recordSync) toInherit() (gone []evidence.Snapshot, inherited []evidence.Status) {
	known := r.tracker.Snapshot().Processes
	for _, s := range r.latest.record.Snapshots() {
		if !r.hasGone(s) {
			continue
		}
		gone = append(gone, s)
		goneBy := time.Now()
		if r.replaces(s) {
			goneBy = r.self.Started
		}
		isSame := func(p evidence.Process) bool { return p.ID == s.Process().ID && p.Until.Equal(s.Process().Until) }
		if !slices.ContainsFunc(known, isSame) {
			inherited = append(inherited, s.StatusAtExit(goneBy))
		}
	}
	return gone, inherited
}

// save reports false if it is worth trying again. A last save takes nothing over, since a conflict would lose it.
func (r *recordSync) save(ctx context.Context, last bool) (done bool) {
	record := r.latest.record
	if record == nil {
		return true
	}
	gone, inherited := r.toInherit()
	if last {
		gone, inherited = nil, nil
	}
	own := evidence.Snapshot{Address: r.address, Ended: last, Status: r.tracker.Snapshot(inherited...)}
	patch := record.Save(own, gone...)
	if len(gone) > 0 {
		// Only one replica may take a snapshot over, or its counts would be added twice.
		patch.Metadata.ResourceVersion = record.ResourceVersion
	}
	err := r.client.Patch(ctx, r.workload.Record(), patch)
	if apierrors.IsConflict(err) {
		return false
	}
	// After any other failure the patch may have been stored all the same.
	r.tracker.Inherit(inherited...)
	if apierrors.IsNotFound(err) {
		return true
	}
	if err != nil && !r.saveFailed {
		slog.Warn("cannot save the record, so a restart would lose evidence", "configmap", record.Name, "error", err)
	}
	r.saveFailed = err != nil
	return err == nil
}
