package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheModeOfAWrite(t *testing.T) {
	all := func(mode Mode) []ModeOverride { return []ModeOverride{{Mode: mode}} }
	for name, test := range map[string]struct {
		route, annotated Mode
		switches         []ModeOverride
		want             Mode
	}{
		"the route's":                            {route: Audit, want: Audit},
		"an annotation beats the route":          {route: Audit, annotated: Enforce, want: Enforce},
		"a switch beats the route":               {route: Audit, switches: all(Enforce), want: Enforce},
		"a pause beats an annotation":            {annotated: Enforce, switches: all(Pass), want: Pass},
		"an exempt workload stays exempt":        {annotated: Pass, switches: all(Enforce), want: Pass},
		"an exempt route stays exempt":           {route: Pass, switches: all(Enforce), want: Pass},
		"another caller's switch":                {switches: []ModeOverride{{Caller: "ops/other", Mode: Pass}}, want: Enforce},
		"its own switch before that for callers": {switches: append(all(Pass), ModeOverride{Caller: "ops/shop", Mode: Audit}), want: Audit},
	} {
		route, _ := (&Policy{Routes: []Route{{Mode: test.route}}, Switches: test.switches}).Match("ops/shop", "web")
		assert.Equal(t, test.want, route.ModeUnder(test.annotated), name)
	}
}
