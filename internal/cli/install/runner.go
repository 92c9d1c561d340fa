// Package install puts a guard in front of a live operator, and takes it out. Package guard says
// what to change.
//
// The objects go in before pods get the guard and come out after they have lost it, and the record is the first and
// the last of them. So a run that is cut off leaves a working operator, and objects that the next run finds.
package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/kube"
)

// Runner makes the changes.
type Runner struct {
	Client *kube.Client
	// Out gets what was done. Progress gets warnings, and what is being waited for.
	Out      *output.Printer
	Progress *output.Progress
	// DryRun has the server check each change and store none.
	DryRun bool
	Wait   bool
	// Timeout bounds each rollout.
	Timeout time.Duration
	// Manifests, if set, gets the objects of a dry run as YAML, in place of a description.
	Manifests io.Writer
	// CheckSidecar makes the checks of the check command for a sidecar that is about to be installed, and prints
	// what they find. It reports false if one failed.
	CheckSidecar func(ctx context.Context, account string, settings guard.Settings, policyFile []byte) bool
	// Selection is the flags that point a printed command at the same cluster.
	Selection []string
}

const changeGatewayAtSource = "change it with the Helm release or the manifests that it came from"

// read refuses a gateway, whose own manifests are the place to change it.
func (r *Runner) read(ctx context.Context, id guard.Workload) (*guard.LiveWorkload, error) {
	live, err := guard.GetWorkload(ctx, r.Client, id)
	if err == nil && guard.IsGateway(live.Spec.Template.Labels) {
		return nil, fmt.Errorf("%s is a gateway, not an operator; %s", id.Title(), changeGatewayAtSource)
	}
	return live, err
}

func noSuchWorkload(id guard.Workload) error {
	return fmt.Errorf("there is no %s; name the operator's own workload as NAME, statefulset/NAME or daemonset/NAME, "+
		"and its namespace with -n", id.Title())
}

// writer is the client for changes.
func (r *Runner) writer() *kube.Client {
	if r.DryRun {
		return r.Client.DryRun()
	}
	return r.Client
}

// printAction prints what was done to an object, as kubectl apply does.
func (r *Runner) printAction(what fmt.Stringer, verb string) {
	if r.DryRun {
		verb += " (dry run)"
	}
	r.Out.Line("%s %s", what, verb)
}

func (r *Runner) warn(format string, args ...any) { r.Progress.Note("warning: "+format, args...) }

func (r *Runner) note(format string, args ...any) { r.Progress.Note("note: "+format, args...) }

func (r *Runner) command(verb string, id guard.Workload) string {
	return id.Command(verb, r.Selection...)
}

// explainWrite keeps the server's words for a 403 on a write, which may come from admission or from RBAC's rule
// against escalation.
func explainWrite(what fmt.Stringer, err error) error {
	if err == nil {
		return nil
	}
	if apierrors.IsForbidden(err) {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("%s: %w", what, err)
}
