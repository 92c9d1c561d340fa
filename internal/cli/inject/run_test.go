package inject

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/manifest"
)

func TestSeveralWorkloadsInOneRunEqualOneRunEach(t *testing.T) {
	two := sample(t) + strings.ReplaceAll(sample(t), "shop", "bank")
	for form, input := range map[string]string{"documents": two, "List": asYAMLList(t, two)} {
		for way, options := range everyWay(t) {
			on := func(input, workload string) string {
				options.Workload = workload
				return run(t, input, options)
			}
			both := on(input, "shop,bank,deployment/sh*")
			assert.Equal(t, on(on(input, "shop"), "bank"), both, "%s, %s", form, way)
			assert.Equal(t, both, on(both, "bank,shop"), "%s, %s", form, way)
			assert.Equal(t, input, run(t, both, flags{Reverse: true, Workload: "shop,bank"}), "%s, %s", form, way)

			for _, options.Output = range []Output{OutputPatch, OutputResources} {
				assert.Equal(t, on(input, "shop")+"---\n"+on(input, "bank"), on(input, "shop,bank"), "%s, %s", form, way)
			}
		}
	}
}

func TestEveryNamedWorkloadMustExist(t *testing.T) {
	for workload, want := range map[string]string{"shop,nope": `no workload matches "nope"`, "shop,": "remove the spare comma"} {
		result, err := runOn([]byte(sample(t)), flags{Settings: guard.Settings{Image: image}, Workload: workload})
		assert.ErrorContains(t, err, want)
		assert.Empty(t, result.Output)
	}
}

func TestAnUpgradeSaysThatAuditModeStays(t *testing.T) {
	for audit, notes := range map[bool]int{true: 1, false: 0} {
		injected := run(t, sample(t), flags{Settings: guard.Settings{Image: image, Audit: audit}})

		result, err := runOn([]byte(injected), withImage)

		require.NoError(t, err)
		assert.Equal(t, injected, string(result.Output))
		assert.Equal(t, notes, strings.Count(strings.Join(result.Notes, "\n"), "--audit=false"))
		assert.Empty(t, result.Injected)
	}
}

func TestAContainerThatEndsInKeptBlankLinesKeepsThem(t *testing.T) {
	const ports = "          ports:\n            - containerPort: 8080\n"
	for _, input := range []string{
		sample(t, ports, "          command:\n            - |+\n              run\n\n"),
		sample(t, ports, "", "value: info\n", "value: |+\n                run\n\n"),
	} {
		for way, options := range everyWay(t) {
			injected := run(t, input, options)
			containers := podOf(t, injected).Spec.Containers
			operator := containers[len(containers)-1]
			assert.Contains(t, append(operator.Command, operator.Env[0].Value), "run\n\n", way)
			assert.Equal(t, input, run(t, injected, flags{Reverse: true}), way)
		}
	}
}

func TestWhatIsAddedEscapesUnprintableText(t *testing.T) {
	const name, comment = "sh\u202e\u009bop", "# \u202e\n"
	input := sample(t, "  name: shop\n  namespace: ops\n", "  name: \"sh\\u202e\\u009bop\"\n  namespace: ops\n")
	for _, output := range []Output{OutputManifests, OutputPatch, OutputResources} {
		printed := run(t, input,
			flags{Settings: guard.Settings{Image: image}, Output: output, Policy: []byte(comment + testPolicy)})
		assert.False(t, strings.ContainsAny(printed, "\u202e\u009b"), output)
		objects := decode(t, printed)
		assert.Contains(t, objects[len(objects)-1].GetName(), name, output)
	}
}

func TestARefusedWorkloadIsNamedWithItsFile(t *testing.T) {
	files := []manifest.File{{Name: "a.yaml", Data: []byte("kind: Namespace\n")}, {Name: "b.yaml", Data: []byte(sample(t, "LEVEL", "KUBECONFIG"))}}
	_, err := Run(files, withImage.options())
	assert.ErrorContains(t, err, `b.yaml: "ops/Deployment/shop" (line 10)`)
}
