package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualsCommandForTheGatewaysCAKeepsAFileThatTheSecretLacks(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/gateway.md")
	require.NoError(t, err)
	command := regexp.MustCompile("(?s)```sh\n(ca=.*?)```").FindStringSubmatch(string(page))
	require.NotNil(t, command)

	for key, want := range map[string]string{"tls.key": "the user's", "ca.crt": "the Secret's"} {
		namespace, file := newNamespace(t), savedAs(t, "ca.crt", "the user's")
		kubectl(t, shared(t).Kubeconfig, "create", "secret", "generic", "replicaguard-tls", "-n", namespace,
			"--from-literal", key+"=the Secret's")
		shell := exec.CommandContext(t.Context(), "sh", "-c", strings.Replace(command[1], "replicaguard", namespace, 1))
		shell.Dir = filepath.Dir(file)
		shell.Env = []string{
			"KUBECONFIG=" + shared(t).Kubeconfig, "HOME=" + t.TempDir(),
			"PATH=" + filepath.Dir(shared(t).Kubectl) + string(os.PathListSeparator) + os.Getenv("PATH"),
		}
		assert.Empty(t, runCommand(t, shell).stderr)

		content, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.Equal(t, want, string(content))
	}
}
