package kube

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
)

// Version asks the server for its version, and so also shows whether it can be reached.
func (c *Client) Version(ctx context.Context) (info version.Info, err error) {
	if err := c.call(ctx, Call{Path: "/version"}, &info); err != nil {
		return info, fmt.Errorf("cannot use the API server at %s: %w; check --kubeconfig and --context",
			c.Config.Host, err)
	}
	return info, nil
}

// CheckNamespace refuses a namespace that cannot or does not exist, since a list in it would look clean.
// The empty one, which means all, passes, and so does one that the user may not ask about.
func (c *Client) CheckNamespace(ctx context.Context, namespace string) error {
	if namespace == "" {
		return nil
	}
	ref := Resource("", "v1", "namespaces").Named(namespace)
	if len(validation.IsDNS1123Label(namespace)) > 0 || apierrors.IsNotFound(c.Get(ctx, ref, nil)) {
		return fmt.Errorf("there is no namespace %q; name another with -n, or look in all with -A", namespace)
	}
	return nil
}

// LacksNativeSidecars reports whether the server is known to be older than 1.29.
func LacksNativeSidecars(server version.Info) bool {
	parsed, err := utilversion.ParseGeneric(server.GitVersion)
	return err == nil && parsed.LessThan(utilversion.MajorMinor(1, 29))
}

// Clock tells the API server's time, on which machines whose own clocks differ can agree.
type Clock struct{ ahead time.Duration }

// Now is good to about a second.
func (c Clock) Now() time.Time { return time.Now().Add(c.ahead) }

// Clock reads the server's clock from the Date header of a response.
func (c *Client) Clock(ctx context.Context) (Clock, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout())
	defer cancel()
	asked := time.Now()
	resp, err := c.Open(ctx, Call{Path: "/version"})
	if err != nil {
		return Clock{}, fmt.Errorf("ask the API server for its time: %w", err)
	}
	defer resp.Body.Close()
	// The header has whole seconds, so our own clock is the better one unless it is seen to be wrong.
	stated, unreadable := http.ParseTime(resp.Header.Get("Date"))
	if unreadable == nil && (stated.After(time.Now()) || stated.Before(asked.Add(-time.Second))) {
		return Clock{time.Until(stated)}, nil
	}
	return Clock{}, nil
}
