package server

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/report"
)

// livePolicy is the policy in force: the file's routes, after them the one that --service-account
// stands for, and the switches of the record.
type livePolicy struct {
	atomic.Pointer[policy.Policy]
	options Options
	// writing keeps the file's routes and the record's switches from overwriting each other.
	writing sync.Mutex
}

func loadPolicy(options Options) (*livePolicy, error) {
	loaded := &policy.Policy{}
	if options.PolicyFile != "" {
		var err error
		if loaded, err = policy.Load(options.PolicyFile); err != nil {
			return nil, err
		}
	}
	p := &livePolicy{options: options}
	p.set(loaded)
	return p, nil
}

func (p *livePolicy) set(loaded *policy.Policy) (changed bool) {
	loaded.DefaultMode, loaded.DefaultView = policy.Mode(p.options.Mode), policy.View(p.options.View)
	if len(p.options.ServiceAccounts) > 0 {
		loaded.Routes = append(loaded.Routes, policy.Route{ServiceAccounts: p.options.ServiceAccounts})
	}
	p.writing.Lock()
	defer p.writing.Unlock()
	if old := p.Load(); old != nil {
		loaded.Switches = old.Switches
	}
	if reflect.DeepEqual(p.Swap(loaded), loaded) {
		return false
	}
	for _, warning := range loaded.Warnings() {
		slog.Warn("a rule of the policy matches nothing", "file", p.options.PolicyFile, "message", warning.String())
	}
	return true
}

func (p *livePolicy) setSwitches(switches []policy.Switch) {
	p.writing.Lock()
	defer p.writing.Unlock()
	switched := *p.Load()
	switched.Switches = switches
	p.Store(&switched)
}

func (p *livePolicy) follow(ctx context.Context, log *slog.Logger, reporter *report.Reporter) {
	file := p.options.PolicyFile
	if file == "" {
		return
	}
	policy.Follow(ctx, file, func(loaded *policy.Policy, err error) {
		if err != nil {
			reporter.Report(finding.Problem{Kind: finding.BadPolicy, Subject: file, Message: "the last good policy stays in force: " + err.Error()})
			return
		}
		if p.set(loaded) {
			reporter.PolicyChanged()
			log.Info("policy reloaded", "file", file, "routes", len(loaded.Routes))
		}
		reporter.Report(finding.Resolved{Kind: finding.BadPolicy, Subject: file})
	})
}
