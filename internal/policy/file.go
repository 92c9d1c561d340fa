package policy

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// maxSize is that of a ConfigMap, where a policy usually lives.
	maxSize      = 1 << 20
	pollInterval = 250 * time.Millisecond
)

var policyFile = FileType{
	Subject:    "the policy",
	IfTooLarge: `use patterns such as "team-*/operator" to shorten it`,
	IfEmpty:    `start it with "apiVersion: ` + APIVersion + `" and "kind: ` + Kind + `"`,
	IfSeveral:  "put all routes in one Policy",
}

// Parse reads a policy in YAML or JSON. Its error names each fault with its line and the allowed values.
func Parse(data []byte) (*Policy, error) {
	var file struct {
		APIVersion string  `json:"apiVersion" format:"apiVersion"`
		Kind       string  `json:"kind" format:"kind"`
		Routes     []Route `json:"routes,omitempty"`
		Schema     any     `json:"$schema,omitempty"`
	}
	if err := policyFile.Decode(data, &file); err != nil {
		return nil, err
	}
	return &Policy{Routes: file.Routes}, nil
}

// ReadFile reads no more of a file than it takes to tell that it is too large.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSize+1))
}

// Load reads the policy file at path.
func Load(path string) (*Policy, error) {
	data, err := ReadFile(path)
	return parseFile(path, data, err)
}

// Follow calls changed with the file's policy or its error, soon after it is called and after each change,
// until ctx ends. It compares contents, so it sees an edit, a rename and a ConfigMap's symlink swap alike.
func Follow(ctx context.Context, path string, changed func(*Policy, error)) {
	type contents struct {
		text             string
		read, unreadable bool
	}
	var previous, delivered contents
	wait.UntilWithContext(ctx, func(context.Context) {
		data, err := ReadFile(path)
		current := contents{string(data), true, err != nil}
		// Half of a policy can be a valid one, so wait until two reads agree.
		if current == previous && current != delivered {
			delivered = current
			changed(parseFile(path, data, err))
		}
		previous = current
	}, pollInterval)
}

func parseFile(path string, data []byte, readErr error) (*Policy, error) {
	if readErr != nil {
		return nil, fmt.Errorf("cannot read the policy: %w; give the path of a readable policy file", readErr)
	}
	policy, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("policy %s: %w", path, err)
	}
	return policy, nil
}
