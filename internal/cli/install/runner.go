// Package install puts a guard in front of a live operator, and takes it out. What it changes comes from inject.
//
// The objects go in before pods get the guard and come out after they have lost it, and the record is the first and
// the last of them. So a run that is cut off leaves a working operator, and a trace that the next run finds.
package install

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"replicaguard.io/replicaguard/internal/cli/guards"
	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/cli/workload"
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
	// Selection is the flags that point a printed command at the same cluster.
	Selection []string
}

// read refuses a gateway, whose own manifests are the place to change it.
func (r *Runner) read(ctx context.Context, id guard.Workload) (*workload.Live, error) {
	live, err := workload.Read(ctx, r.Client, id)
	if err == nil && guards.IsGateway(live.Spec.Template.Labels) {
		return nil, fmt.Errorf("%s is a gateway, not an operator; change it with the Helm release or the manifests that it came from", title(id))
	}
	return live, err
}

func noSuchWorkload(id guard.Workload) error {
	return fmt.Errorf("there is no %s; name the operator's own workload as NAME, statefulset/NAME or daemonset/NAME, and its namespace with -n", title(id))
}

func title(id guard.Workload) string { return id.String() + " in " + id.Namespace }

// writer is the client for changes.
func (r *Runner) writer() *kube.Client {
	if r.DryRun {
		return r.Client.DryRun()
	}
	return r.Client
}

func (r *Runner) did(what fmt.Stringer, verb string) {
	if r.DryRun {
		verb += " (dry run)"
	}
	r.Out.Line("%s %s", what, verb)
}

func (r *Runner) warn(format string, args ...any) { r.Progress.Note("warning: "+format, args...) }

func (r *Runner) note(format string, args ...any) { r.Progress.Note("note: "+format, args...) }

func (r *Runner) command(verb string, id guard.Workload) string {
	return output.Command(append([]string{"replicaguard", verb, id.Argument(), "-n", id.Namespace}, r.Selection...)...)
}

func (r *Runner) printIndented(text string) {
	for line := range strings.Lines(text) {
		r.Out.Line("  %s", strings.TrimSuffix(line, "\n"))
	}
}

// inFull keeps the server's words for a 403 on a write, which may come from admission or from RBAC's rule against escalation.
func inFull(what fmt.Stringer, err error) error {
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%s: %w", what, errors.Unwrap(err))
	} else if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
