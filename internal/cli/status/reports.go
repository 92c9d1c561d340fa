// Package status is the status command. It shows what guards did, and whether each operator still needs one.
package status

import (
	"context"
	"fmt"
	"slices"
	"time"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/kube"
	"replicaguard.io/replicaguard/internal/text"
)

// Reports is what the command prints.
type Reports struct {
	Operators []guards.Row `json:"operators,omitempty"`
	Guards    []Report     `json:"guards"`
	// RecordsUnread says why a lost guard would not be among the Operators.
	RecordsUnread string `json:"recordsUnread,omitempty"`
}

// Report is a guard's own report, and what CheckOwners has found.
type Report struct {
	guards.Report
	LaggingOwners []LaggingOwner `json:"laggingOwners,omitempty"`
	// OwnersUnchecked says why some owners could not be read.
	OwnersUnchecked []string `json:"ownersUnchecked,omitempty"`
	// setViewAsked is the command that sets view: asked. Only a sidecar has one.
	setViewAsked string
}

// Gather asks the guards of a cluster.
func Gather(
	ctx context.Context, client *kube.Client, found guards.Found, period time.Duration, progress *output.Progress,
) Reports {
	rs := Reports{Guards: []Report{}}
	if found.RecordsErr != nil {
		rs.RecordsUnread = found.RecordsErr.Error()
	}
	for _, g := range found.Guards {
		progress.Update("Asking the %s", g)
		report := Report{Report: g.Status(ctx, period)}
		if !g.Gateway {
			report.setViewAsked = g.ID.Command("install", "--view", "asked")
		}
		rs.Guards = append(rs.Guards, report)
	}
	rs.CheckOwners(ctx, client, progress)
	for _, report := range rs.Guards {
		for _, row := range report.Rows {
			i := slices.IndexFunc(report.LaggingOwners, func(o LaggingOwner) bool {
				return o.Workload.Caller == row.Caller
			})
			if i >= 0 && row.State == guards.Guarded {
				row.Fault = guards.Fault{State: guards.Stuck, Cause: report.LaggingOwners[i].Message}
			}
			rs.Operators = append(rs.Operators, row)
		}
	}
	rs.Guards = slices.DeleteFunc(rs.Guards, func(r Report) bool { return len(r.Replicas) == 0 })
	return rs
}

// Err says how many replicas did not answer, if any.
func (rs Reports) Err() error {
	unreachable := 0
	for _, report := range rs.Guards {
		unreachable += report.Unreachable
	}
	if unreachable == 0 {
		return nil
	}
	return fmt.Errorf("%s did not answer, so the status is incomplete", text.Count(unreachable, "replica"))
}
