package server

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
	"replicaguard.io/replicaguard/internal/text"
)

// setup is how this guard was set up, as far as that affects the command that changes a setting.
type setup struct {
	options Options
	// workload is zero without a record.
	workload  guard.Workload
	isSidecar bool
}

// command returns the command that gives a route a setting, which is in YAML's flow style.
func (d setup) command(setting string) string {
	view, isView := strings.CutPrefix(setting, "view: ")
	// A view other than the default comes from the flag. Else a policy that has routes may be what states it.
	byFlag := isView && (d.options.PolicyFile == "" || d.options.View != string(policy.ViewAuto))
	isGateway := d.workload.Name != "" && !d.isSidecar
	switch {
	case byFlag && !isGateway:
		return d.withFlag("--view", view)
	case d.options.PolicyFile == "":
		const file = "replicaguard-policy.yaml"
		const format = "{apiVersion: " + policy.APIVersion + ", kind: " + policy.Kind + ", routes: [{%s%s}]}"
		content := fmt.Sprintf(format, d.callers(), setting)
		return text.Command("echo", content) + " > " + file + " && " + d.withFlag("--policy", file)
	case d.isSidecar:
		configMap := strings.TrimSuffix(d.workload.Record().Name, "-record")
		return text.Command("kubectl", "edit", "configmap", configMap, "-n", d.workload.Namespace)
	case isGateway:
		return text.Command("kubectl", "edit", "configmap", d.workload.Name, "-n", d.workload.Namespace)
	}
	return "${EDITOR:-vi} " + text.Command(d.options.PolicyFile)
}

// callers keeps a new route from guarding more than --service-account does.
func (d setup) callers() string {
	if len(d.options.ServiceAccounts) == 0 {
		return ""
	}
	return `serviceAccounts: ["` + strings.Join(d.options.ServiceAccounts, `", "`) + `"], `
}

func (d setup) withFlag(flag ...string) string {
	words := slices.Concat([]string{"replicaguard"}, os.Args[1:])
	if d.isSidecar {
		words = []string{"replicaguard", "install", d.workload.Argument(), "-n", d.workload.Namespace}
	}
	return text.Command(slices.Concat(words, flag)...)
}
