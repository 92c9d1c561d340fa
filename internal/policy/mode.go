package policy

import (
	"cmp"
	"slices"
	"time"
)

// Mode says what a route does with the writes that it matches.
type Mode string

// The modes.
const (
	Enforce Mode = "enforce" // correct writes and report it
	Audit   Mode = "audit"   // report, and change nothing
	Pass    Mode = "pass"    // neither
)

// Modes lists every valid Mode, the strongest first.
var Modes = []Mode{Enforce, Audit, Pass}

func (m Mode) weakerThan(other Mode) bool { return slices.Index(Modes, m) > slices.Index(Modes, other) }

// ModeOverride puts a caller in another mode for a time.
type ModeOverride struct {
	// Caller is a service account as NAMESPACE/NAME, or empty for all.
	Caller string `json:"caller,omitempty"`
	Mode   Mode   `json:"mode"`
	// Until is by the API server's clock.
	Until time.Time `json:"until"`
}

// OverrideFor returns the caller's own mode override, or else the one for all.
func OverrideFor(overrides []ModeOverride, caller string) (ModeOverride, bool) {
	for _, wanted := range []string{caller, ""} {
		if i := slices.IndexFunc(overrides, func(s ModeOverride) bool { return s.Caller == wanted }); i >= 0 {
			return overrides[i], true
		}
	}
	return ModeOverride{}, false
}

// ModeUnder returns the mode for a workload whose autoscaler has this annotation, or "".
// The annotation beats the route, but a pause must hold for every workload.
func (r Route) ModeUnder(annotated Mode) Mode {
	if r.overridden && r.Mode.weakerThan(annotated) {
		return r.Mode
	}
	return cmp.Or(annotated, r.Mode)
}

// ModeOf returns the strongest mode that a route gives the caller.
func (p *Policy) ModeOf(caller string) Mode {
	mode := Pass
	for route := range p.RoutesOf(caller) {
		if mode.weakerThan(route.Mode) {
			mode = route.Mode
		}
	}
	return mode
}
