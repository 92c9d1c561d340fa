package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/check"
	"replicaguard.io/replicaguard/test/cluster"
)

// checked runs check and returns its exit status and its findings of one level.
func checked(t *testing.T, level check.Level, args ...string) (exit int, findings []check.Finding, messages string) {
	t.Helper()
	result := runAsAdmin(t, append([]string{"check", "-o", "json"}, args...)...)
	for _, finding := range decodeOutput[check.Result](t, result).Findings {
		if finding.Level != check.Passed && finding.Level != check.Skipped {
			assert.NotEmpty(t, finding.Fix, finding.Message)
		}
		if finding.Level == level {
			findings, messages = append(findings, finding), messages+finding.Message+"\n"
		}
	}
	return result.exit, findings, messages
}

func policyFileWith(t *testing.T, routes string, args ...any) string {
	t.Helper()
	return savedAs(t, "policy.yaml", "apiVersion: replicaguard.io/v1alpha1\nkind: Policy\nroutes:\n"+fmt.Sprintf(routes, args...))
}

func TestCheckValidatesAPolicyWithoutACluster(t *testing.T) {
	t.Parallel()

	good := runCommand(t, replicaguardCommand(t, "check", "--policy", policyFileWith(t, "- mode: audit\n")))
	assert.Zero(t, good.exit, good.stderr)
	assert.Regexp(t, `policy +ok .* 1 route\ncluster +skipped `, good.stdout)

	bad := runCommand(t, replicaguardCommand(t, "check", "--offline", "--policy", policyFileWith(t, "- mode: audti\n")))
	assert.Equal(t, 2, bad.exit, bad.stderr)
	assert.Regexp(t, `policy +failed .*4.*audti`, bad.stdout)

	missing := runCommand(t, replicaguardCommand(t, "check", "--offline", "--policy", "missing.yaml"))
	assert.Contains(t, missing.stdout, "correct the path given to --policy")
}

func TestCheckNamesEachMissingRightAndItsCommandsMendThem(t *testing.T) {
	t.Parallel()
	namespace := newNamespace(t)
	guard := newAccount(t, namespace, "guard", cluster.Rule("autoscaling", "horizontalpodautoscalers", "list"), cluster.Rule("keda.sh", "scaledobjects", "list,watch"))
	newAccount(t, namespace, "blind-operator", cluster.Rule("apps", "deployments,statefulsets/scale", "patch"))
	policy := policyFileWith(t, "- serviceAccounts: ['%s/*-operator']\n  writeBack: [{owner: Job.batch, path: /spec/parallelism}]\n", namespace)
	args := []string{"--policy", policy, "--guard-account", guard.String(), "--watch-namespace", namespace}

	exit, failed, messages := checked(t, check.Failed, args...)

	assert.Equal(t, 2, exit)
	require.Len(t, failed, 4, messages)
	for _, want := range []string{
		"guard may not watch horizontalpodautoscalers.autoscaling", "blind-operator may not get deployments.apps",
		"blind-operator may not get statefulsets/scale.apps", "blind-operator may not get and patch jobs.batch",
	} {
		assert.Contains(t, messages, want+" in namespace "+namespace)
	}

	for _, finding := range failed {
		for _, command := range finding.Commands {
			kubectl(t, shared(t).Kubeconfig, strings.Fields(command)[1:]...)
		}
	}
	eventually(t, func(collect *assert.CollectT) {
		exit, _, warnings := checked(t, check.Warning, args...)
		assert.Zero(collect, exit)
		assert.Contains(collect, warnings, "guard may not create and patch events")
	})

	exit, _, messages = checked(t, check.Failed, "--service-account", namespace+"/misspelt")
	assert.Equal(t, 2, exit)
	assert.Contains(t, messages, "misspelt does not exist")

	exit, _, messages = checked(t, check.Unknown, append(args, "--as", guard.User())...)
	assert.Equal(t, 1, exit)
	assert.Contains(t, messages, "missing the permission to create subjectaccessreviews")
}

func TestCheckReadsAnInstalledSidecarsOwnPolicy(t *testing.T) {
	t.Parallel()
	home := newNamespace(t)
	policy := policyFileWith(t, "- serviceAccounts: [%s/misspelt]\n", home)
	kubectlOn(t, injected(t, operatorManifests("", ""), sidecarFlags(t, "-n", home, "--watch-namespace", home, "--policy", policy)...), "apply", "-n", home)
	admittedPod(t, home, "app=operator")

	exit, failed, messages := checked(t, check.Failed, "-n", home)

	assert.Equal(t, 2, exit)
	require.Len(t, failed, 1, messages)
	assert.Equal(t, "sidecar of deployment/operator in "+home, failed[0].Guard)
	assert.Contains(t, messages, home+"/operator uses this guard, but no route matches it")
}

func TestCheckVerifiesWhatEachGatewayReplicaServes(t *testing.T) {
	t.Parallel()
	home, operators := newNamespace(t), newNamespace(t)
	host := "replicaguard." + home + ".svc"
	trusted, err := cluster.NewAuthority()
	require.NoError(t, err)
	stranger, err := cluster.NewAuthority()
	require.NoError(t, err)
	serving := func(ca *cluster.Authority, life time.Duration, name string) string {
		cert, key, err := ca.Issue(time.Now().Add(life), name)
		require.NoError(t, err)
		return startProxy(t, "--namespace", home,
			"--tls-cert-file", savedAs(t, "tls.crt", string(cert)), "--tls-private-key-file", savedAs(t, "tls.key", string(key))).Listen
	}
	const year = 365 * 24 * time.Hour
	good, caFile := serving(trusted, year, host), savedAs(t, "ca.crt", string(trusted.PEM))
	runPods(t, home)
	kubectlOn(t, renderGateway(t, home, "--set", "tls.secretName=given,watchNamespaces[0]="+operators+",routes[0].serviceAccounts[0]="+operators+"/operator"), "apply")
	kubectlOn(t, injected(t, operatorManifests("", ""), "-n", operators, "--gateway", host, "--gateway-ca-file", caFile), "apply", "-n", operators)
	admittedPod(t, operators, "app=operator")
	pods := awaitRunningPods(t, home, "app.kubernetes.io/name=replicaguard", 2)
	const httpsPort = 6444
	shared(t).Kubelet.Forward(home, pods[0], httpsPort, good)

	for _, test := range []struct {
		address string
		level   check.Level
		want    string
	}{
		{good, check.Passed, "valid for another .*, and trusted by 1 client"},
		{serving(trusted, time.Hour, host), check.Warning, "it expires in"},
		{serving(trusted, -time.Minute, host), check.Failed, "it is valid only from"},
		{serving(trusted, year, "elsewhere"), check.Failed, "it is not valid for " + host},
		{serving(stranger, year, host), check.Failed, "deployment/operator in " + operators + " does not trust it"},
	} {
		shared(t).Kubelet.Forward(home, pods[1], httpsPort, test.address)
		exit, _, messages := checked(t, test.level, "-n", home)
		assert.Regexp(t, "pod/"+pods[1]+": "+test.want, messages)
		assert.Equal(t, test.level == check.Failed, exit == 2, test.want)
	}

	exit, _, _ := checked(t, check.Failed, "--offline", "--gateway", good, "--gateway-ca-file", caFile)
	assert.Zero(t, exit)
	exit, _, _ = checked(t, check.Failed, "--offline", "--gateway", good, "--gateway-ca-file", savedAs(t, "ca.crt", string(stranger.PEM)))
	assert.Equal(t, 2, exit)
}
