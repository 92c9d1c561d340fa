package cluster

import (
	"context"
	"os"
	"path/filepath"
	"strings"
)

// ReleasedManifests returns what an earlier release's inject wrote, with only the namespace and the sidecar's
// image replaced. A name is COMMIT/FILE, as in 4401406/legacy.
func ReleasedManifests(ctx context.Context, name, namespace, image string) (string, error) {
	manifests, err := readFromCheckout(ctx, "internal/cli/inject/testdata/released/"+name+".yaml")
	return strings.NewReplacer("operator-home", namespace, "example.com/replicaguard:v0", image).Replace(manifests), err
}

func readFromCheckout(ctx context.Context, name string) (string, error) {
	root, err := Root(ctx)
	if err != nil {
		return "", err
	}
	data, err := os.ReadFile(filepath.Join(root, name))
	return string(data), err
}
