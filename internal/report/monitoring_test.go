package report

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"replicaguard.io/replicaguard/internal/finding"
)

const monitoring = "../../deploy/monitoring"

var metricName = regexp.MustCompile(`\b(?:replicaguard|process|go)_[a-z_]+`)

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

// scraped returns the name of each series, after everything that can happen has happened once.
func scraped(t *testing.T) []string {
	t.Helper()
	r := newTestReporter()
	r.options.Tracker.SetRecord("shop-replicaguard-record")
	r.Report(finding.Problem{Kind: finding.Stuck, Caller: new(caller)})
	r.Report(finding.Answer{Caller: caller, Routed: true, Guarded: true})
	r.Report(finding.Decision{Caller: caller, Outcome: finding.Kept})
	r.Report(finding.ViewChanged{Shown: finding.Shown{Caller: caller}, Started: true, Reason: finding.ScaleWrite})
	r.Report(finding.WroteBack{Kept: finding.Decision{Caller: caller}, Owner: "Shop/shop"})
	response := httptest.NewRecorder()
	r.Metrics().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	names := map[string]bool{}
	for line := range strings.Lines(response.Body.String()) {
		if !strings.HasPrefix(line, "#") || strings.HasPrefix(line, "# TYPE") {
			names[metricName.FindString(line)] = true
		}
	}
	return slices.Collect(maps.Keys(names))
}

func TestAlertsDashboardAndDocsNameOnlyMetricsThatExist(t *testing.T) {
	existing, docs := scraped(t), read(t, "../../docs/monitoring.md")
	for _, text := range []string{read(t, monitoring, "alerts.yaml"), read(t, monitoring, "dashboard.json"), docs} {
		named := metricName.FindAllString(text, -1)
		assert.NotEmpty(t, named)
		assert.Subset(t, existing, named)
	}
	for _, name := range existing {
		if strings.HasPrefix(name, "replicaguard_") {
			assert.Contains(t, docs, regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, ""))
		}
	}
}

func promtool(t *testing.T, args ...string) []byte {
	t.Helper()
	program, err := exec.LookPath("promtool")
	if err != nil {
		t.Skip("promtool is not on PATH; it comes with Debian's prometheus package, and .ci/run installs it")
	}
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return out
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "check", "rules", filepath.Join(monitoring, "alerts.yaml"))
	promtool(t, "test", "rules", filepath.Join(monitoring, "alerts_test.yaml"))
}

func TestThePodMonitorGivesEachWorkloadItsOwnJob(t *testing.T) {
	var monitor struct {
		Spec struct {
			PodMetricsEndpoints []struct{ Relabelings json.RawMessage }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, monitoring, "podmonitor.yaml")), &monitor))
	require.Len(t, monitor.Spec.PodMetricsEndpoints, 1)
	// prometheus-operator hands the rules on under these keys. Nothing is scraped here.
	config := strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label", "POD_", "__meta_kubernetes_pod_").Replace(`
scrape_configs:
- job_name: pods
  relabel_configs: ` + string(monitor.Spec.PodMetricsEndpoints[0].Relabelings) + `
  static_configs:
  - {targets: ["127.0.0.1:1"], labels: {POD_name: a, POD_controller_kind: ReplicaSet, POD_controller_name: shop-operator-5d8f, POD_label_pod_template_hash: 5d8f}}
  - {targets: ["127.0.0.1:2"], labels: {POD_name: b, POD_controller_kind: ReplicaSet, POD_controller_name: shop-operator-77c9, POD_label_pod_template_hash: 77c9}}
  - {targets: ["127.0.0.1:3"], labels: {POD_name: c, POD_controller_kind: StatefulSet, POD_controller_name: shop-operator}}
  - {targets: ["127.0.0.1:4"], labels: {POD_name: d}}
`)
	file := filepath.Join(t.TempDir(), "prometheus.yaml")
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))

	var targets []struct{ Labels struct{ Job string } }
	require.NoError(t, json.Unmarshal(promtool(t, "check", "service-discovery", "--timeout=2s", file, "pods"), &targets))

	var jobs []string
	for _, target := range targets {
		jobs = append(jobs, target.Labels.Job)
	}
	assert.ElementsMatch(t, []string{"replicaguard/shop-operator", "replicaguard/shop-operator", "replicaguard/StatefulSet/shop-operator", "replicaguard/Pod/d"}, jobs)
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, monitoring, "dashboard.json")), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	variables := strings.NewReplacer("$__rate_interval", "5m", "$__range", "6h", "$job", ".*")
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules += "  - record: query\n    expr: |\n      " + variables.Replace(target.Expr) + "\n"
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))

	promtool(t, "check", "rules", file)
}
