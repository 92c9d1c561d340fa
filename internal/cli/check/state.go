package check

import (
	"context"
	"fmt"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/evidence"
)

const (
	stateCheck  = "state"
	recordCheck = "record"
)

// checkState fails for a guard that is lost or cannot start, and for an operator that bypasses it.
func (c *checker) checkState(ctx context.Context, g *guards.Guard) {
	c.Progress.Update("Asking the %s", g)
	for _, row := range g.Status(ctx, evidence.DefaultPeriod).Rows {
		message := row.State.Words()
		if row.Kind == guards.KindGateway && row.Caller != "" {
			message = fmt.Sprintf("%s is %s", row.Caller, message)
		}
		if row.Cause != "" {
			message += ": " + row.Cause
		}
		level := Passed
		if row.State.IsBroken() {
			level = Failed
		}
		switch row.State {
		case guards.Paused, guards.Stuck, guards.Unknown:
			level = Warning
		case guards.Starting, guards.Stopped:
			level = Skipped
		}
		c.add(level, stateCheck, message, row.Fix, row.Commands...)
	}
}

func (c *checker) checkRecord(g *guards.Guard) {
	if !g.ID.HasRecord() || g.Record != nil || !g.Runs() {
		return
	}
	fix, commands := g.RecordFix()
	c.add(Warning, recordCheck, "it keeps no record, so its loss would go unnoticed, its mode cannot be switched, "+
		"and a restart clears its evidence", fix, commands...)
}
