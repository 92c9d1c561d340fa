package guard

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
)

func TestOnlyClientGosOwnFlagsNameAnotherServer(t *testing.T) {
	for line, want := range map[string]string{
		"--master=https://remote":       "--master",
		"-master remote":                "-master",
		"--v=2 --kubeconfig /config":    "--kubeconfig",
		"--redis-master=cache":          "",
		"--master-replicas=3":           "",
		"--role redis-master":           "",
		"--tenant-kubeconfig=/config":   "",
		"--kubeconfig= --master='' --v": "",
	} {
		if err := checkOperator(container{Args: []scalar{scalar(line)}}); want == "" {
			assert.NoError(t, err, line)
		} else {
			assert.ErrorContains(t, err, "is started with "+want+",", line)
		}
		args := strings.Fields(line)
		assert.Equal(t, want == "", UsesOwnCluster(corev1.PodSpec{Containers: []corev1.Container{{Args: args}}}), line)
	}
}
