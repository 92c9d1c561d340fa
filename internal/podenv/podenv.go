// Package podenv names the environment variables through which a pod's spec tells its sidecar about the operator.
package podenv

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
)

// OperatorImage is set at admission, where the workload's template does not show which container is guarded.
const OperatorImage = "REPLICAGUARD_OPERATOR_IMAGE"

// Copied lists the variables that a sidecar in a pod template took from the operator, each with a digest of its value.
const Copied = "REPLICAGUARD_COPIED"

// Upstream are the variables that decide how a client reaches the API server. The sidecar gets the operator's.
var Upstream = []string{
	"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy",
}

// OverridePrefix begins a variable that overrides one of Upstream.
const OverridePrefix = "REPLICAGUARD_ENV_FROM_"

// FromSource names the sidecar's copy of a variable from the operator's envFrom source at an index. Later sources
// win. They need names of their own, since server-side apply refuses a container that lists a name twice.
func FromSource(index int, name string) string {
	if index == 0 {
		return name
	}
	return fmt.Sprintf("%s%d_%s", OverridePrefix, index, name)
}

// ApplyOverrides sets each variable of Upstream to its value in the last source that has one.
func ApplyOverrides() error {
	lastSource := map[string]int{}
	for _, entry := range os.Environ() {
		variable, value, _ := strings.Cut(entry, "=")
		rest, isOverride := strings.CutPrefix(variable, OverridePrefix)
		number, name, _ := strings.Cut(rest, "_")
		index, err := strconv.Atoi(number)
		if !isOverride || err != nil || !slices.Contains(Upstream, name) || index < lastSource[name] {
			continue
		}
		lastSource[name] = index
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}
