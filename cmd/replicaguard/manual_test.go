package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"replicaguard.io/replicaguard/internal/cli/recipe"
	"replicaguard.io/replicaguard/internal/guard"
	"replicaguard.io/replicaguard/internal/policy"
)

const repository = "../.."

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	// link matches the target of an inline link, and of a link's definition.
	link      = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN_ -]`)
	// docPath leaves out other projects' pages, whose paths are part of a URL.
	docPath     = regexp.MustCompile(`(?:^|[^\w/]|\.\./)(docs/[\w./-]+\.(?:md|json)(?:#[\w-]+)?)`)
	policyField = regexp.MustCompile(`(?m)^(?:routes:|kind: (?:Policy|Recipe)$)`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	checked := 0
	for _, page := range filesEndingIn(t, ".md") {
		prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(readText(t, page), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := match[1]
			if strings.Contains(target, ":") {
				continue
			}
			if strings.HasPrefix(target, "#") {
				target = filepath.Base(page) + target
			}
			assert.NoError(t, follow(filepath.Dir(page), target), "%s links to %s", page, match[1])
			checked++
		}
	}
	assert.NotZero(t, checked)
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	checked := 0
	for _, file := range filesEndingIn(t, ".go", ".yaml", ".yml", ".tpl", ".txt", ".json", ".sh", "") {
		for _, match := range docPath.FindAllStringSubmatch(readText(t, file), -1) {
			assert.NoError(t, follow(repository, match[1]), "%s names %s", file, match[1])
			checked++
		}
	}
	assert.NotZero(t, checked)
}

func TestThePoliciesAndRecipesInTheManualLoadWithNoWarning(t *testing.T) {
	policies, recipes := 0, 0
	for _, page := range filesEndingIn(t, ".md") {
		for _, block := range codeBlock.FindAllStringSubmatch(readText(t, page), -1) {
			example := block[2]
			switch {
			case block[1] != "yaml" || !policyField.MatchString(example):
				continue
			case strings.Contains(example, "kind: "+recipe.Kind):
				parsed, err := recipe.Parse([]byte(example))
				assert.NoError(t, err, "in %s:\n%s", page, example)
				assert.Empty(t, guard.PolicyNotes(parsed.Policy()), "in %s:\n%s", page, example)
				recipes++
				continue
			case !strings.Contains(example, "kind: "):
				example = fmt.Sprintf("apiVersion: %s\nkind: %s\n%s", policy.APIVersion, policy.Kind, example)
			}
			parsed, err := policy.Parse([]byte(example))
			if assert.NoError(t, err, "in %s:\n%s", page, example) {
				assert.Empty(t, parsed.Warnings(), "in %s:\n%s", page, example)
			}
			policies++
		}
	}
	assert.NotZero(t, policies)
	assert.NotZero(t, recipes)
}

// follow fails unless target, which is PATH or PATH#ANCHOR, exists in dir.
func follow(dir, target string) error {
	path, anchor, anchored := strings.Cut(target, "#")
	path = filepath.Join(dir, path)
	if !anchored {
		_, err := os.Stat(path)
		return err
	}
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if known := anchors(string(page)); !slices.Contains(known, anchor) {
		return fmt.Errorf("the page has only the anchors %q", known)
	}
	return nil
}

// anchors spells a page's headings as GitHub does.
func anchors(page string) (slugs []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[slug]++; seen[slug] > 1 {
			slug = fmt.Sprintf("%s-%d", slug, seen[slug]-1)
		}
		slugs = append(slugs, slug)
	}
	return slugs
}

// filesEndingIn returns the repository's source files that have one of the extensions.
func filesEndingIn(t *testing.T, extensions ...string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && filepath.Dir(path) == filepath.FromSlash(repository) && slices.Contains([]string{".git", "bin", "dist"}, entry.Name()):
			return filepath.SkipDir
		case entry.Type().IsRegular() && slices.Contains(extensions, filepath.Ext(path)):
			paths = append(paths, path)
		}
		return nil
	}))
	return paths
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
