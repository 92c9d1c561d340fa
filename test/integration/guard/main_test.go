package guard

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/test/cluster"
)

var stopShared = func() {}

var startShared = sync.OnceValues(func() (*cluster.Cluster, error) {
	c, err := cluster.Start(context.Background(), cluster.Options{NoControllerManager: true})
	if err == nil {
		stopShared = c.Stop
	}
	return c, err
})

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("-short leaves out the tests that need a cluster")
		return
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	defer func() { stopShared() }()
	m.Run()
}

func shared(t *testing.T) *cluster.Cluster {
	t.Helper()
	c, err := startShared()
	require.NoError(t, err)
	return c
}

// ownCluster is for a test that breaks the server, or changes what the whole cluster has.
func ownCluster(t *testing.T, flags ...string) *cluster.Cluster {
	t.Helper()
	c, err := cluster.Start(t.Context(), cluster.Options{NoControllerManager: true, APIServerFlags: flags})
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}

// eventually retries a check until it passes, and fails with its last complaint.
func eventually(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 20*time.Millisecond)
}
