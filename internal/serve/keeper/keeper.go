// Package keeper keeps a guard's record: it saves the guard's memory there, takes over that of
// processes that have ended, and follows the mode switches. Writes wait only for the first read of those.
package keeper

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/report"
	"replicaguard.io/replicaguard/internal/status"
)

const (
	// A change is saved after a moment, so that one write covers a burst of them.
	settle = time.Second
	// Beyond a burst of saves there is one a minute.
	saveBurst = 10
	saveRate  = time.Minute
	// lastSaveTimeout must fit into a pod's grace period.
	lastSaveTimeout = 2 * time.Second
	// A process that has saved nothing for this long is taken to have crashed.
	silentFor = 3 * guard.SaveEvery
)

// Keeper keeps the record of one process.
type Keeper struct {
	// Client has the guard's own identity.
	Client   *kube.Client
	Workload guard.Workload
	// Address is the admin port's.
	Address  string
	Reporter *report.Reporter
	// Switch is given the switches in force, whenever they change.
	Switch func([]policy.Switch)
	// Loaded is called once the switches and the operator's image are known, or known to be out of reach.
	// It may be called again.
	Loaded func()

	seen     sighting
	switches []policy.Switch
	// self is this process, and saveFailed says that a failure to save has been logged.
	self       status.Process
	saveFailed bool
}

// Run keeps the record until ctx ends, and then saves once more.
func (k *Keeper) Run(ctx context.Context) {
	sightings := make(chan sighting)
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { k.follow(ctx, sightings) })

	k.self = k.Reporter.Memory().Processes[0]
	saves, heartbeat := rate.NewLimiter(rate.Every(saveRate), saveBurst), time.NewTicker(guard.SaveEvery)
	defer heartbeat.Stop()
	var due, expiry <-chan time.Time
	saveAfter := func(delay time.Duration) {
		if due == nil {
			due = time.After(max(delay, saves.Reserve().Delay()))
		}
	}
	for {
		select {
		case k.seen = <-sightings:
			expiry = k.applySwitches()
			k.Loaded()
			if k.announce() {
				saveAfter(0)
			}
		case <-expiry:
			expiry = k.applySwitches()
		case <-k.Reporter.Changed():
			saveAfter(settle)
		case <-heartbeat.C:
			saveAfter(0)
		case <-due:
			if due = nil; !k.save(ctx, false) {
				saveAfter(settle)
			}
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
			defer cancel()
			k.save(last, true)
			return
		}
	}
}

// announce tells the reporter whether there is a record, and reports whether that lacks our memory or has one to take over.
func (k *Keeper) announce() (needsSave bool) {
	if k.seen.record == nil {
		k.Reporter.SetRecord("")
		return false
	}
	k.Reporter.SetRecord(k.seen.record.Name)
	memories := k.seen.record.Memories()
	return slices.ContainsFunc(memories, k.hasGone) || !slices.ContainsFunc(memories, func(m guard.Memory) bool { return m.Process().ID == k.self.ID })
}

// applySwitches returns a channel that delivers when the first of them ends.
func (k *Keeper) applySwitches() <-chan time.Time {
	var switches []policy.Switch
	now := k.seen.clock.Now()
	if k.seen.record != nil {
		switches = k.seen.record.Switches(now)
	}
	if !slices.Equal(switches, k.switches) {
		slog.Info("the mode switches have changed", "switches", switches)
		k.switches = switches
		k.Switch(switches)
	}
	if len(switches) == 0 {
		return nil
	}
	return time.After(slices.MinFunc(switches, func(a, b policy.Switch) int { return a.Until.Compare(b.Until) }).Until.Sub(now))
}

func (k *Keeper) hasGone(m guard.Memory) bool {
	return m.Process().ID != k.self.ID && (m.Ended || k.replaces(m) || time.Since(m.Status.Now) > silentFor)
}

func (k *Keeper) replaces(m guard.Memory) bool {
	return m.Process().Host == k.self.Host && m.Address == k.Address && m.Process().Started.Before(k.self.Started)
}

// save reports false if it is worth trying again. A last save takes nothing over, since a conflict would lose it.
func (k *Keeper) save(ctx context.Context, last bool) (done bool) {
	current := k.seen.record
	if current == nil {
		return true
	}
	var gone []guard.Memory
	var inheritance []status.Status
	known := k.Reporter.Memory().Processes
	for _, m := range current.Memories() {
		if last || !k.hasGone(m) {
			continue
		}
		gone = append(gone, m)
		goneBy := time.Now()
		if k.replaces(m) {
			goneBy = k.self.Started
		}
		if !slices.ContainsFunc(known, func(p status.Process) bool { return p.ID == m.Process().ID && p.Until.Equal(m.Process().Until) }) {
			inheritance = append(inheritance, m.Left(goneBy))
		}
	}
	patch := current.Save(guard.Memory{Address: k.Address, Ended: last, Status: k.Reporter.Memory(inheritance...)}, gone...)
	if len(gone) > 0 {
		// Only one replica may take a memory over, or its counts would be added twice.
		patch.Metadata.ResourceVersion = current.ResourceVersion
	}
	err := k.Client.Patch(ctx, k.Workload.Record(), patch)
	if apierrors.IsConflict(err) {
		return false
	}
	// After any other failure the patch may have landed all the same.
	k.Reporter.Inherit(inheritance...)
	if apierrors.IsNotFound(err) {
		return true
	}
	if err != nil && !k.saveFailed {
		slog.Warn("cannot save the record, so a restart would lose evidence", "configmap", current.Name, "error", err)
	}
	k.saveFailed = err != nil
	return err == nil
}
