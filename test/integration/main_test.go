package integration

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"replicaguard.io/replicaguard/test/cluster"
)

// stopShared stays empty in a run whose tests never ask for the shared cluster.
var stopShared = func() {}

var startShared = sync.OnceValues(func() (*cluster.Cluster, error) {
	c, err := cluster.Start(context.Background(), cluster.Options{})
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

// shared returns the cluster that all tests share, each in a namespace of its own.
func shared(t testing.TB) *cluster.Cluster {
	t.Helper()
	c, err := startShared()
	require.NoError(t, err)
	return c
}

// ownCluster starts a cluster for one test that has to break or reconfigure it.
func ownCluster(t testing.TB, options cluster.Options) *cluster.Cluster {
	t.Helper()
	c, err := cluster.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(c.Stop)
	return c
}
