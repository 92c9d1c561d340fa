// Package recipe holds what is known about particular operators, as data: the
// options of inject and the policy that suit each. The files in shipped/ are
// built into the program, and a user's own file has the same format.
package recipe

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
)

// Kind is the kind of a recipe file. Its apiVersion is that of a policy.
const Kind = "Recipe"

// Recipe is how to guard one operator. Written as JSON or YAML, it reads back the same.
type Recipe struct {
	APIVersion string `json:"apiVersion" format:"apiVersion"`
	Kind       string `json:"kind" format:"kind"`
	Name       string `json:"name" format:"recipeName"`
	// Summary is the symptom, in one line.
	Summary string `json:"summary,omitempty" format:"text"`
	// Source is the operator's home page.
	Source string `json:"source,omitempty" format:"text"`
	// Checked lists the operator's versions that were run with this recipe.
	Checked  []string `json:"checked,omitempty" format:"text"`
	Cautions []string `json:"cautions,omitempty" format:"text"`
	Inject   Defaults `json:"inject,omitzero"`
	// Routes are those of a policy, as they were written. There are none where keeping the count is enough.
	Routes policy.RawRoutes `json:"routes,omitempty"`
}

// Policy returns the recipe's routes as a policy file, or nil if it has none.
func (r Recipe) Policy() []byte {
	if r.Routes == nil {
		return nil
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	// Strings, and lists and maps of them, always encode.
	_ = encoder.Encode(map[string]any{"apiVersion": policy.APIVersion, "kind": policy.Kind, "routes": r.Routes})
	return text.Bytes()
}

// Defaults are values for the flags of inject that have the same names.
type Defaults struct {
	Workload        string      `json:"workload,omitempty" format:"workload"`
	Container       string      `json:"container,omitempty" format:"container"`
	Via             guard.Via   `json:"via,omitempty" format:"via"`
	LegacySidecar   bool        `json:"legacySidecar,omitempty" format:"bool"`
	WatchNamespaces []string    `json:"watchNamespaces,omitempty" format:"namespaceName"`
	Port            int32       `json:"port,omitempty" format:"port"`
	AdminPort       int32       `json:"adminPort,omitempty" format:"port"`
	View            policy.View `json:"view,omitempty" format:"view"`
}

var errIsPolicy = errors.New("it is a policy; pass it with --policy")

// formats are those that the format tags above name, besides a policy's.
var formats = map[string]policy.Format{
	"recipeName":    policy.Pattern(`^[a-z0-9][a-z0-9.-]*$`, "a name in lower case, such as my-operator"),
	"text":          policy.Pattern(`\S`, "some text, or leave the field out"),
	"container":     policy.Pattern(`^[a-z0-9-]+$`, "a container's name, such as manager"),
	"namespaceName": policy.Pattern(`^[a-z0-9-]+$`, "a namespace's name, such as prod"),
	"workload": policy.Pattern(`^([\w*.-]+/){0,2}[a-z0-9*.-]+$`,
		`[[NAMESPACE/]KIND/]NAME, such as "*-controller-manager"`),
	"via": policy.NewFormat(policy.OneOf(guard.ViaInCluster, guard.ViaKubeconfig)),
	"kind": policy.NewFormat(func(text string) (string, error) {
		if text == policy.Kind {
			return "", errIsPolicy
		}
		return policy.OneOf(Kind)(text)
	}),
	"bool": policy.NewFormat(func(text string) (bool, error) {
		text, err := policy.OneOf("true", "false")(text)
		return text == "true", err
	}),
	"port": policy.NewFormat(func(text string) (int32, error) {
		port, err := strconv.ParseUint(text, 10, 16)
		if err != nil || port < 1024 {
			return 0, fmt.Errorf("%q is not valid; write a port from 1024 to 65535", text)
		}
		return int32(port), nil
	}),
}

// Parse reads one recipe in YAML or JSON. Its error names each fault with its line and the allowed values.
func Parse(data []byte) (recipe Recipe, err error) {
	err = policy.FileType{
		Subject:    "it",
		IfTooLarge: "shorten it",
		IfEmpty:    "'replicaguard recipes NAME -o yaml' prints one to start from",
		IfSeveral:  "keep one recipe in a file",
		Formats:    formats,
	}.Decode(data, &recipe)
	if errors.Is(err, errIsPolicy) {
		return Recipe{}, errIsPolicy // The other errors would only mislead.
	}
	return recipe, err
}

//go:embed shipped/*.yaml
var shipped embed.FS

// Shipped returns the recipes that are built in, by name.
func Shipped() (recipes []Recipe, err error) {
	files, err := shipped.ReadDir("shipped")
	for _, file := range files {
		data, _ := shipped.ReadFile("shipped/" + file.Name()) // It was just listed.
		recipe, err := Parse(data)
		if err != nil {
			return nil, fmt.Errorf("built-in recipe %s: %w", file.Name(), err)
		}
		recipes = append(recipes, recipe)
	}
	return recipes, err
}

// Find returns the shipped recipe of that name, or else reads the file at that path.
func Find(nameOrPath string) (Recipe, error) {
	recipes, err := Shipped()
	if err != nil {
		return Recipe{}, err
	}
	var names []string
	for _, recipe := range recipes {
		if recipe.Name == nameOrPath {
			return recipe, nil
		}
		names = append(names, recipe.Name)
	}
	data, err := policy.ReadFile(nameOrPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Recipe{}, fmt.Errorf("%q is neither a built-in recipe nor a file; give a file's path or one of: %s",
			nameOrPath, strings.Join(names, ", "))
	} else if err != nil {
		return Recipe{}, fmt.Errorf("recipe %q: %w; give the path of a readable file", nameOrPath, err)
	}
	recipe, err := Parse(data)
	if err != nil {
		return Recipe{}, fmt.Errorf("recipe %q: %w", nameOrPath, err)
	}
	return recipe, nil
}
