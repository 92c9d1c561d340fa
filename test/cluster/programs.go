package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// The environment variables that this package reads.
const (
	// AssetsVariable names a folder that holds kube-apiserver, kube-controller-manager and kubectl.
	AssetsVariable = "REPLICAGUARD_TEST_ASSETS"
	// VersionVariable picks the Kubernetes version to fetch.
	VersionVariable = "REPLICAGUARD_KUBERNETES_VERSION"
	// ReleaseVariable names a site to download from, in place of conda-forge.
	ReleaseVariable = "REPLICAGUARD_KUBERNETES_RELEASE_URL"
	// CacheVariable moves the cache.
	CacheVariable = "REPLICAGUARD_TEST_CACHE"
)

const (
	defaultVersion = "1.34.3"
	defaultRelease = "https://dl.k8s.io/release"
)

var kubernetesPrograms = []string{"kube-apiserver", "kube-controller-manager", "kubectl"}

// KubernetesDir returns the folder that holds kube-apiserver, kube-controller-manager and
// kubectl, and fetches them if need be.
func KubernetesDir(ctx context.Context) (string, error) {
	if dir := os.Getenv(AssetsVariable); dir != "" {
		return checkAssets(dir)
	}
	wanted := strings.TrimPrefix(cmp.Or(os.Getenv(VersionVariable), defaultVersion), "v")
	release, err := version.ParseSemantic(wanted)
	if err != nil {
		return "", fmt.Errorf("%s=%q is no version; write it like %s", VersionVariable, wanted, defaultVersion)
	}
	return fetchKubernetes(ctx, release)
}

// fetchKubernetes tries conda-forge, then the release site, and then builds from source. It skips the
// sources before one that is in the cache, since they failed when that was filled.
func fetchKubernetes(ctx context.Context, release *version.Version) (string, error) {
	wanted := release.String()
	name := "kubernetes-" + wanted
	site := os.Getenv(ReleaseVariable)
	downloaded := isCached("release/" + name)
	compiled := isCached("source/" + name)
	var failures []error
	if site == "" && (isCached("conda/"+name) || !downloaded && !compiled) {
		dir, err := CondaInstall(ctx, name, "kubernetes-server="+wanted, "kubernetes-client="+wanted)
		if err == nil {
			return dir, nil
		}
		failures = append(failures, err)
	}
	if downloaded || !compiled {
		dir, err := Cached(ctx, "release/"+name, func(dir string) error {
			return downloadRelease(ctx, cmp.Or(site, defaultRelease), wanted, dir)
		})
		// A download that is not what was published needs a person's attention.
		if err == nil || errors.Is(err, errWrongChecksum) {
			return dir, err
		}
		failures = append(failures, err)
	}
	dir, err := Cached(ctx, "source/"+name, func(dir string) error {
		fmt.Fprintf(os.Stderr, "Cannot download Kubernetes %s, so building it, which takes minutes\n", wanted)
		return compileKubernetes(ctx, release, dir)
	})
	if err != nil {
		advice := fmt.Errorf("put the programs in a folder and name it in %s", AssetsVariable)
		return "", errors.Join(append(failures, err, advice)...)
	}
	return dir, nil
}

func checkAssets(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	for _, program := range kubernetesPrograms {
		if _, err := exec.LookPath(filepath.Join(dir, program)); err != nil {
			return "", fmt.Errorf("%s must name a folder with %s, or be unset: %w",
				AssetsVariable, strings.Join(kubernetesPrograms, ", "), err)
		}
	}
	return dir, nil
}

// Tool returns the path of a program: from PATH, else from a conda-forge package (NAME or
// NAME=VERSION) that it installs into the cache.
func Tool(ctx context.Context, program, condaPackage string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	dir, err := CondaInstall(ctx, strings.ReplaceAll(condaPackage, "=", "-"), condaPackage)
	if err != nil {
		return "", fmt.Errorf("%s is not on PATH: %w", program, err)
	}
	return exec.LookPath(filepath.Join(dir, program))
}

func condaClient() string {
	for _, client := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(client); err == nil {
			return path
		}
	}
	return ""
}

// CondaInstall puts conda-forge packages in the cache under name, once, and returns the folder of their programs.
func CondaInstall(ctx context.Context, name string, packages ...string) (bin string, err error) {
	dir, err := Cached(ctx, "conda/"+name, func(dir string) error {
		client := condaClient()
		if client == "" {
			return fmt.Errorf("installing %s needs micromamba, mamba or conda", strings.Join(packages, " and "))
		}
		args := []string{"create", "--quiet", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		return Run(ctx, "", client, append(args, packages...)...)
	})
	return filepath.Join(dir, "bin"), err
}
