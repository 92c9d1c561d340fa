package status

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"replicaguard.io/replicaguard/internal/cli/output"
	"replicaguard.io/replicaguard/internal/evidence"
)

func TestStatusNamesEachKeptFieldAndItsManager(t *testing.T) {
	var out strings.Builder
	printWorkloads(output.NewPrinter(&out), &evidence.Status{Workloads: []evidence.Workload{{
		Key: evidence.Key{Namespace: "shop", Name: "web"}, Kind: "Deployment", Fields: []string{"/spec/a", "copied"}, KeptFor: []string{"nanny\x1b[2J"},
	}}})
	assert.Regexp(t, `shop +deployment/web +/spec/a +nanny\\x1b\[2J\nshop +deployment/web +copied`, out.String())
}
