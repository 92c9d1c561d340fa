package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// Each rule maps what is written to its right spelling, or to nothing where it is right already.
var spellings = map[string]map[string]string{
	"keep: [{resources: [%q], paths: [/a]}]": {
		"deployments":                  "deployments.apps",
		"deployment.apps":              "deployments.apps",
		"deploy":                       "deployments.apps",
		"deployments.v1.apps":          "deployments.apps",
		"deployments.apps.v1":          "deployments.apps",
		"deployments.extensions":       "deployments.apps",
		"hpa":                          "horizontalpodautoscalers.autoscaling",
		"ingress":                      "ingresses.networking.k8s.io",
		"networkpolicies":              "networkpolicies.networking.k8s.io",
		"services.core":                "services",
		"services.v1":                  "services",
		"rollouts":                     "rollouts.GROUP",
		"queues.v1alpha1.example.com":  "queues.example.com",
		"endpoints":                    "",
		"services.serving.knative.dev": "",
		"leases.coordination.k8s.io":   "",
		"deploy*":                      "",
	},
	"keep: [{resources: [pods], paths: [%q]}]": {
		"/spec/containers/0/resources":             "/spec/containers/*/resources",
		"/spec/containers/0/env/12":                "/spec/containers/*/env/*",
		"/spec/ports/0/nodePort":                   "/spec/ports/*/nodePort",
		"/spec/tolerations/1/key":                  "/spec/tolerations",
		"/metadata/annotations/example.com/owner":  "/metadata/annotations/example.com~1owner",
		"/spec/template/metadata/labels/team/*":    "/spec/template/metadata/labels/team~1*",
		"/spec/selector/app.kubernetes.io/name":    "/spec/selector/app.kubernetes.io~1name",
		"/containers/0/resources/limits/a.com/gpu": "/containers/*/resources/limits/a.com~1gpu",
		"/spec/ports/80/nodePort":                  "",
		"/data/0":                                  "",
		"/spec/selector/matchLabels/app":           "",
		"/spec/containers/data/resources/limits":   "",
		"/webhooks/a.example.com/clientConfig":     "",
	},
	"writeBack: [{owner: %q, path: /a}]": {
		"Database":                "Database.GROUP",
		"Database.v1.example.com": "Database.example.com",
		"StatefulSet":             "StatefulSet.apps",
		"ConfigMap":               "",
	},
	"writeBack: [{owner: A.example.com, path: %q}]": {
		"/metadata/annotations/example.com/count": "/metadata/annotations/example.com~1count",
	},
}

func TestAWarningGivesASpellingThatGetsNone(t *testing.T) {
	for rule, cases := range spellings {
		warningsFor := func(value string) []Warning { return mustParseRoutes(t, "[{"+fmt.Sprintf(rule, value)+"}]").Warnings() }
		for written, right := range cases {
			warnings := warningsFor(written)
			if right == "" {
				assert.Empty(t, warnings, written)
			} else if assert.Len(t, warnings, 1, written) {
				assert.Equal(t, fmt.Sprintf("write %q in place of %q", right, written), warnings[0].Fix)
				assert.Empty(t, warningsFor(strings.Replace(right, "GROUP", "example.com", 1)), right)
			}
		}
	}
	assert.Empty(t, sample.Warnings())
}

func TestAWarningNamesItsFirstPlace(t *testing.T) {
	warnings := mustParseRoutes(t, `[{}, &r {keep: [{resources: [pods, jobs], paths: [/a]}], writeBack: [{owner: A.b, path: /pools/0/size}]}, *r]`).Warnings()
	if assert.Len(t, warnings, 2) {
		assert.Contains(t, warnings[0].String(), `routes[1].writeBack[0].path: "/pools/0/size" leads through a list`)
		assert.Contains(t, warnings[1].String(), `routes[1].keep[0].resources[1]: "jobs" matches nothing`)
	}
}

func TestWarningsAreBounded(t *testing.T) {
	var paths []string
	for i := range 2 * maxWarnings {
		paths = append(paths, fmt.Sprint("/env/", i))
	}
	assert.Len(t, mustParseRoutes(t, "[{keep: [{resources: [pods], paths: ["+strings.Join(paths, ",")+"]}]}]").Warnings(), maxWarnings)
}
