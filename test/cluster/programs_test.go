package cluster

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// releaseSite serves one release in the layout of Kubernetes' download site.
type releaseSite struct {
	corrupt   atomic.Bool
	downloads atomic.Int32
}

func (s *releaseSite) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	folder, file := path.Split(r.URL.Path)
	program, isChecksum := strings.CutSuffix(file, ".sha256")
	switch {
	case folder != "/v1.99.0/bin/"+runtime.GOOS+"/"+runtime.GOARCH+"/":
		http.NotFound(w, r)
	case isChecksum:
		fmt.Fprintf(w, "%x", sha256.Sum256([]byte("the real "+program)))
	case s.corrupt.Load() && program == "kubectl":
		fmt.Fprint(w, "something else")
	default:
		s.downloads.Add(1)
		fmt.Fprint(w, "the real "+program)
	}
}

func useReleaseSite(t *testing.T) *releaseSite {
	site := &releaseSite{}
	server := httptest.NewServer(site)
	t.Cleanup(server.Close)
	t.Setenv(CacheVariable, t.TempDir())
	t.Setenv(AssetsVariable, "")
	t.Setenv(VersionVariable, "v1.99.0")
	t.Setenv(ReleaseVariable, server.URL)
	// A release that the site lacks would be built from source.
	t.Setenv("GOPROXY", "off")
	return site
}

func TestManyCallersShareOneDownload(t *testing.T) {
	site := useReleaseSite(t)

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			dir, err := KubernetesDir(t.Context())
			assert.NoError(t, err)
			_, err = checkAssets(dir)
			assert.NoError(t, err)
			content, err := os.ReadFile(filepath.Join(dir, "kubectl"))
			assert.NoError(t, err)
			assert.Equal(t, "the real kubectl", string(content))
		})
	}
	callers.Wait()

	assert.EqualValues(t, len(kubernetesPrograms), site.downloads.Load())
}

func TestAWrongChecksumLeavesNothingAndTheNextRunRecovers(t *testing.T) {
	site := useReleaseSite(t)
	site.corrupt.Store(true)

	dir, err := KubernetesDir(t.Context())
	require.ErrorContains(t, err, "checksum")
	assert.NoDirExists(t, dir)

	site.corrupt.Store(false)
	_, err = KubernetesDir(t.Context())
	assert.NoError(t, err)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for name, test := range map[string]struct{ variable, value, want string }{
		"an unknown version": {VersionVariable, "1.98.0", "404 Not Found"},
		"no version":         {VersionVariable, "../latest", "write it like 1.34.3"},
		"an empty folder":    {AssetsVariable, t.TempDir(), AssetsVariable + " must name a folder with kube-apiserver"},
	} {
		t.Run(name, func(t *testing.T) {
			useReleaseSite(t)
			t.Setenv(test.variable, test.value)
			_, err := KubernetesDir(t.Context())
			assert.ErrorContains(t, err, test.want)
		})
	}
}

func TestAReleaseThatCannotBeDownloadedIsBuiltFromItsModule(t *testing.T) {
	useReleaseSite(t)
	t.Setenv(VersionVariable, "1.98.0")
	// The module requires a staging module as Kubernetes does, at a version that exists only as a folder.
	files := map[string]string{
		"go.mod": "module k8s.io/kubernetes\ngo 1.26\nrequire k8s.io/component-base v0.0.0\n" +
			"replace k8s.io/component-base => ./staging/src/k8s.io/component-base\n",
	}
	for _, program := range kubernetesPrograms {
		files["cmd/"+program+"/main.go"] = `package main
			import "k8s.io/component-base/version"
			func main() { version.Print() }`
	}
	proxy := t.TempDir()
	publish(t, proxy, kubernetesModule, "v1.98.0", files)
	publish(t, proxy, "k8s.io/component-base", "v0.98.0", map[string]string{
		"go.mod":             "module k8s.io/component-base\n",
		"version/version.go": `package version; var gitVersion string; func Print() { print(gitVersion) }`,
	})
	t.Setenv("GOPROXY", "file://"+proxy)
	t.Setenv("GOSUMDB", "off")
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Setenv("GOFLAGS", os.Getenv("GOFLAGS")+" -modcacherw")

	dir, err := KubernetesDir(t.Context())

	require.NoError(t, err)
	printed, err := exec.CommandContext(t.Context(), filepath.Join(dir, "kube-apiserver")).CombinedOutput()
	require.NoError(t, err)
	assert.Equal(t, "v1.98.0", string(printed))
}

// publish adds a module to a folder in the layout of a module proxy.
func publish(t *testing.T, proxy, module, version string, files map[string]string) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for name, content := range files {
		file, err := writer.Create(module + "@" + version + "/" + name)
		require.NoError(t, err)
		fmt.Fprint(file, content)
	}
	require.NoError(t, writer.Close())
	require.NoError(t, os.CopyFS(filepath.Join(proxy, module, "@v"), fstest.MapFS{
		version + ".info": {Data: fmt.Appendf(nil, `{"Version":%q}`, version)},
		version + ".mod":  {Data: []byte(files["go.mod"])},
		version + ".zip":  {Data: archive.Bytes()},
	}))
}

func TestANamedFolderComesFirst(t *testing.T) {
	site, assets := useReleaseSite(t), t.TempDir()
	for _, program := range kubernetesPrograms {
		require.NoError(t, os.WriteFile(filepath.Join(assets, program), nil, 0o755))
	}
	t.Setenv(AssetsVariable, assets)

	dir, err := KubernetesDir(t.Context())

	require.NoError(t, err)
	assert.Equal(t, assets, dir)
	assert.Zero(t, site.downloads.Load())
}
