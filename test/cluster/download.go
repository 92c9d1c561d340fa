package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

var errWrongChecksum = errors.New("wrong checksum")

func downloadRelease(ctx context.Context, site, version, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, program := range kubernetesPrograms {
		url := fmt.Sprintf("%s/v%s/bin/%s/%s/%s", strings.TrimSuffix(site, "/"), version, runtime.GOOS, runtime.GOARCH, program)
		if err := downloadVerified(ctx, url, filepath.Join(dir, program)); err != nil {
			return err
		}
	}
	return nil
}

// downloadVerified makes the file executable only after it has matched the published checksum.
func downloadVerified(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := get(ctx, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	if err := errors.Join(get(ctx, url, io.MultiWriter(file, hash)), file.Close()); err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%w: %s has the SHA-256 %s, but %.64q was published", errWrongChecksum, url, got, want)
	}
	return os.Chmod(path, 0o755)
}

func get(ctx context.Context, url string, body io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	_, err = io.Copy(body, response.Body)
	return err
}
