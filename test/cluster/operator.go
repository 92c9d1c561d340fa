package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"
)

// Shape is a way in which an operator brings a Deployment to what an App says. test/operator has the code.
type Shape string

// The shapes of operator.
const (
	// Stepwise mends one difference a pass, the count first, and backs off.
	Stepwise Shape = "stepwise"
	// Patching patches what differs, twice a second until nothing does.
	Patching Shape = "patching"
	// Replacing puts a fresh object whenever something differs.
	Replacing Shape = "replacing"
	// Blocking updates what differs, and waits up to 5 s for its own count.
	Blocking Shape = "blocking"
	// Applying applies on each pass, and is ready only at its own count.
	Applying Shape = "applying"
	// Scaling writes the scale subresource, and polls until that has its count.
	Scaling Shape = "scaling"
	// Waiting applies a release once, and waits until its own count is ready.
	Waiting Shape = "waiting"
	// Updating updates whatever differs, and is then done.
	Updating Shape = "updating"
)

// Shapes lists every Shape.
var Shapes = []Shape{Stepwise, Patching, Replacing, Blocking, Applying, Scaling, Updating, Waiting}

// OperatorOptions describe one run of test/operator.
type OperatorOptions struct {
	Shape Shape
	// Config is its way to the API server.
	Config *rest.Config
	// Resync, if set, has it look again that long after a pass that finished.
	Resync time.Duration
}

// Operator is a controller-runtime process that looks after one App. Its log lasts across restarts.
type Operator struct {
	*Process
	App *App

	command []string
	logFile string
}

// Pass is what one reconcile found in the operator's cache, and whether the release was then finished.
type Pass struct {
	AppVersion, DeploymentVersion string
	Replicas                      int32
	Finished                      bool
}

// Write is a request to change the Deployment, accepted or not.
type Write struct{ At time.Time }

// StartOperator builds the operator and runs it until Stop or Kill. It does not wait for it: see AwaitPass.
func (c *Cluster) StartOperator(ctx context.Context, app *App, options OperatorOptions) (*Operator, error) {
	binary, err := OperatorBinary(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(c.Dir, "operator-")
	if err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(dir, "kubeconfig")
	if err := WriteKubeconfig(kubeconfig, options.Config, app.Namespace); err != nil {
		return nil, err
	}
	o := &Operator{App: app, logFile: filepath.Join(dir, "operator.log"), command: []string{
		binary, "-kubeconfig", kubeconfig, "-namespace", app.Namespace, "-shape", string(options.Shape), "-resync", options.Resync.String(),
	}}
	return o, o.Start(ctx)
}

// Start runs the operator again after Stop or Kill.
func (o *Operator) Start(ctx context.Context) error {
	process, err := StartProcess(exec.CommandContext(context.WithoutCancel(ctx), o.command[0], o.command[1:]...), o.logFile)
	if err == nil {
		o.Process = process
	}
	return err
}

// Passes are the reconciles so far, oldest first.
func (o *Operator) Passes() []Pass { return journalOf[Pass](o.Log(), "pass") }

// Writes are the writes to the Deployment so far, oldest first.
func (o *Operator) Writes() []Write { return journalOf[Write](o.Log(), "write") }

func journalOf[T Pass | Write](log, kind string) (entries []T) {
	for line := range strings.Lines(log) {
		var entry T
		// A line that is still being written does not decode.
		if text, found := strings.CutPrefix(line, kind+" "); found && json.Unmarshal([]byte(text), &entry) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

// CurrentPass returns the operator's latest pass. It fails unless the Deployment has rolled out, and that
// pass saw both it and the App as they now are: only a timer can then start another.
func (o *Operator) CurrentPass(ctx context.Context) (Pass, error) {
	passes := o.Passes()
	state, err := o.App.State(ctx)
	switch {
	case err != nil:
		return Pass{}, err
	case !RolledOut(state.Deployment):
		return Pass{}, errors.New("the Deployment has not rolled out")
	case len(passes) == 0:
		return Pass{}, errors.New("the operator has made no pass")
	}
	last := passes[len(passes)-1]
	if last.AppVersion != state.Version || last.DeploymentVersion != state.Deployment.ResourceVersion {
		return Pass{}, fmt.Errorf("the last pass, %+v, did not see the App at %s and the Deployment at %s", last, state.Version, state.Deployment.ResourceVersion)
	}
	return last, nil
}

// AwaitPass waits until there is a CurrentPass.
func (o *Operator) AwaitPass(ctx context.Context) (pass Pass, err error) {
	err = o.Await(ctx, func(ctx context.Context) (err error) {
		pass, err = o.CurrentPass(ctx)
		return err
	})
	return pass, err
}
