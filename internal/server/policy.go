package server

import (
	"context"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"

	"replicaguard.io/replicaguard/internal/finding"
	"replicaguard.io/replicaguard/internal/policy"
)

// livePolicy is the policy in force: the file's routes, after them the one that --service-account
// stands for, and the mode overrides from the record.
type livePolicy struct {
	atomic.Pointer[policy.Policy]
	options Options
	// writing keeps the file's routes and the record's overrides from overwriting each other.
	writing sync.Mutex
}

func (p *livePolicy) load() error {
	if p.options.PolicyFile == "" {
		p.set(&policy.Policy{})
		return nil
	}
	loaded, err := policy.Load(p.options.PolicyFile)
	if err == nil {
		p.set(loaded)
	}
	return err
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

func (p *livePolicy) setOverrides(overrides []policy.ModeOverride) {
	p.writing.Lock()
	defer p.writing.Unlock()
	updated := *p.Load()
	updated.Switches = overrides
	p.Store(&updated)
}

// followPolicy reloads the policy file until ctx ends.
func (s *server) followPolicy(ctx context.Context) {
	file := s.options.PolicyFile
	if file == "" {
		return
	}
	policy.Follow(ctx, file, func(loaded *policy.Policy, err error) {
		if err != nil {
			message := "the last good policy stays in force: " + err.Error()
			s.reporter.Report(finding.Problem{Kind: finding.BadPolicy, Subject: file, Message: message})
			return
		}
		if s.policy.set(loaded) {
			s.tracker.PolicyChanged()
			slog.Info("policy reloaded", "file", file, "routes", len(loaded.Routes))
		}
		s.reporter.Report(finding.Resolved{Kind: finding.BadPolicy, Subject: file})
	})
}
