// Command podclient is an operator in small, for tests that run it in a pod. It
// finds its API server as any client-go program does, and acts when asked over HTTP.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
)

var (
	inCluster = flag.Bool("in-cluster", false, "use rest.InClusterConfig, which ignores KUBECONFIG")
	server    = flag.String("server", "", "dial this URL, whatever the environment says")
	tlsName   = flag.String("tls-name", "", "expect this name in the server's certificate")
	quick     = flag.Bool("quick", false, "stop at once when asked to")
	leads     = flag.Bool("lead", false, "hold the Lease \"operator\", and write without being asked")
)

func main() {
	flag.Parse()
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	first, err := connect()
	if err != nil {
		return err
	}
	// As most operators do, it gives up if its first request fails.
	if _, err := first.deployments.List(ctx, metav1.ListOptions{}); err != nil {
		return err
	}

	handle("/ready", func(*http.Request) (string, error) { return fmt.Sprint(os.Getuid()), nil })
	handle("/keys", func(*http.Request) (string, error) { return findKeys() })
	handle("/write", func(r *http.Request) (string, error) { return "", first.write(r.Context(), r.FormValue("note")) })
	handle("/count", func(r *http.Request) (string, error) { return first.count(r.Context()) })
	handle("/scale", func(r *http.Request) (string, error) { return "", first.scale(r.Context()) })
	handle("/touch", func(r *http.Request) (string, error) { return "", first.touch(r.Context(), r.FormValue("note")) })
	// client-go reads its token again after a minute. A new client does so now.
	handle("/write-afresh", func(r *http.Request) (string, error) {
		fresh, err := connect()
		if err != nil {
			return "", err
		}
		return fresh.tokenHash, fresh.write(r.Context(), r.FormValue("note"))
	})
	go func() { log.Fatal(http.ListenAndServe(":8080", nil)) }()

	if *leads {
		return lead(ctx, first)
	}
	if <-ctx.Done(); *quick {
		return nil
	}
	// Winding down takes longer than a sidecar's fixed delay, and ends with a write, like the release of a lease.
	time.Sleep(3 * time.Second)
	return first.write(context.Background(), "goodbye")
}

func handle(path string, answer func(*http.Request) (string, error)) {
	http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		body, err := answer(r)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = w.Write([]byte(body))
	})
}

type client struct {
	config      *rest.Config
	namespace   string
	deployments dynamic.ResourceInterface
	tokenHash   string
}

func connect() (*client, error) {
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{})
	load := loader.ClientConfig
	if *inCluster {
		load = rest.InClusterConfig
	}
	config, err := load()
	if err != nil {
		return nil, err
	}
	config.Host, config.ServerName = cmp.Or(*server, config.Host), *tlsName
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, err
	}
	api, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &client{
		config:      config,
		namespace:   namespace,
		deployments: api.Resource(schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}).Namespace(namespace),
		tokenHash:   fmt.Sprintf("%x", sha256.Sum256([]byte(config.BearerToken))),
	}, nil
}

// write puts the Deployment "web" back to one replica, with a note that shows the write arrived.
func (c *client) write(ctx context.Context, note string) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		web, err := c.deployments.Get(ctx, "web", metav1.GetOptions{})
		if err != nil {
			return err
		}
		web.SetLabels(map[string]string{"note": note})
		web.SetAnnotations(map[string]string{"token": c.tokenHash})
		if err := unstructured.SetNestedField(web.Object, int64(1), "spec", "replicas"); err != nil {
			return err
		}
		_, err = c.deployments.Update(ctx, web, metav1.UpdateOptions{})
		return err
	})
}

// findKeys lists the private keys among the container's mounted files, and the ones it may not read.
func findKeys() (string, error) {
	var found []string
	err := filepath.WalkDir("/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{"/proc", "/dev", "/usr", "/lib", "/lib64"}, path):
			return fs.SkipDir
		case entry.Type().IsRegular() && filepath.Dir(path) != "/":
			if data, err := os.ReadFile(path); err != nil || bytes.Contains(data, []byte("PRIVATE KEY")) {
				found = append(found, path)
			}
		}
		return nil
	})
	return strings.Join(found, "\n"), err
}
