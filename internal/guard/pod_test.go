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

func TestTheOperatorIsTheContainerThatReadsTheSharedVolume(t *testing.T) {
	mounting := func(image string, readOnly bool) corev1.Container {
		mounts := []corev1.VolumeMount{{Name: "replicaguard-shared", ReadOnly: readOnly}}
		return corev1.Container{Image: image, VolumeMounts: mounts}
	}
	pod := corev1.PodSpec{Containers: []corev1.Container{mounting("guard", false), {Image: "other"}}}
	assert.Empty(t, OperatorImage(pod))

	pod.Containers = append(pod.Containers, mounting("operator", true))
	assert.Equal(t, "operator", OperatorImage(pod))
}
