package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

const kubernetesModule = "k8s.io/kubernetes"

// compileKubernetes builds the programs into dir from Kubernetes' Go module. That takes about ten minutes on 2 cores.
func compileKubernetes(ctx context.Context, release *version.Version, dir string) error {
	module := filepath.Join(dir, "module")
	if err := os.MkdirAll(module, 0o755); err != nil {
		return err
	}
	if err := writeBuildModule(ctx, release, module); err != nil {
		return err
	}
	args := []string{"build", "-mod=mod", "-buildvcs=false", "-ldflags", linkerFlags(release), "-o", dir}
	for _, program := range kubernetesPrograms {
		args = append(args, kubernetesModule+"/cmd/"+program)
	}
	return Run(ctx, module, "go", args...)
}

// writeBuildModule writes a go.mod that requires Kubernetes. It starts from Kubernetes' own, for its GODEBUG
// settings. That one replaces each staging module, such as k8s.io/api, with a folder that the download lacks,
// so each is replaced with its published version.
func writeBuildModule(ctx context.Context, release *version.Version, dir string) error {
	required := kubernetesModule + "@v" + release.String()
	goMod := filepath.Join(dir, "go.mod")
	// Without a go.mod of its own here, the go command would use that of a folder above.
	if err := os.WriteFile(goMod, []byte("module build\n"), 0o600); err != nil {
		return err
	}
	var published struct{ GoMod string }
	if err := decodeGoOutput(ctx, dir, &published, "list", "-m", "-json", required); err != nil {
		return err
	}
	content, err := os.ReadFile(published.GoMod)
	if err != nil {
		return err
	}
	if err := os.WriteFile(goMod, content, 0o600); err != nil {
		return err
	}
	var parsed struct {
		Replace []struct{ Old, New struct{ Path string } }
	}
	if err := decodeGoOutput(ctx, dir, &parsed, "mod", "edit", "-json"); err != nil {
		return err
	}
	args := []string{"mod", "edit", "-module=build", "-require=" + required}
	for _, replace := range parsed.Replace {
		if strings.HasPrefix(replace.New.Path, "./staging/") {
			args = append(args, fmt.Sprintf("-replace=%[1]s=%[1]s@v%s", replace.Old.Path, release.WithMajor(0)))
		}
	}
	return Run(ctx, dir, "go", args...)
}

// linkerFlags set the version, as Kubernetes' own build does. The servers derive their feature gates from it.
func linkerFlags(release *version.Version) string {
	flags := "-s -w"
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		flags += fmt.Sprintf(" -X %[1]s.gitVersion=v%s -X %[1]s.gitMajor=%[3]d -X %[1]s.gitMinor=%[4]d",
			pkg, release, release.Major(), release.Minor())
	}
	return flags
}

func decodeGoOutput(ctx context.Context, dir string, into any, args ...string) error {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("go %s: %w\n%s", strings.Join(args, " "), err, stderr.String())
	}
	return json.Unmarshal(out, into)
}
