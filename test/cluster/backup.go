package cluster

import (
	"context"
	"os"
)

// BackUp copies etcd's data for Restore. It restarts etcd and the API server.
func (c *Cluster) BackUp(ctx context.Context) error {
	return c.withEtcdDown(ctx, func() error { return os.CopyFS(c.path("backup"), os.DirFS(c.path("etcd"))) })
}

// Restore goes back to the last BackUp, so that resource versions fall.
func (c *Cluster) Restore(ctx context.Context) error {
	return c.withEtcdDown(ctx, func() error {
		if err := os.RemoveAll(c.path("etcd")); err != nil {
			return err
		}
		return os.Rename(c.path("backup"), c.path("etcd"))
	})
}

func (c *Cluster) withEtcdDown(ctx context.Context, change func() error) error {
	c.APIServer.Kill()
	c.etcd.Kill()
	if err := change(); err != nil {
		return err
	}
	if err := c.startEtcd(ctx); err != nil {
		return err
	}
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}
	return c.WaitReady(ctx)
}
