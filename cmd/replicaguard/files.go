package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"replicaguard.io/replicaguard/internal/cli/inject"
	"replicaguard.io/replicaguard/internal/manifest"
)

const standardInput = "-"

// manifestExtensions are those that kubectl reads from a folder.
var manifestExtensions = []string{".json", ".yaml", ".yml"}

// readManifests reads what -f names, in that order and each file once. It stops where inject will refuse the size.
func readManifests(names []string, stdin io.Reader) ([]manifest.File, error) {
	var paths []string
	for _, name := range names {
		found, err := manifestPaths(name)
		if err != nil {
			return nil, fmt.Errorf("-f: %w; it takes one file or folder of manifests each time, "+
				"or - for standard input", err)
		}
		paths = append(paths, found...)
	}

	var files []manifest.File
	size, seen := 0, map[string]bool{}
	for _, path := range paths {
		if seen[filepath.Clean(path)] || size > inject.MaxInput {
			continue
		}
		seen[filepath.Clean(path)] = true
		file, err := readManifest(path, stdin)
		if err != nil {
			return nil, fmt.Errorf("-f: %w", err)
		}
		files, size = append(files, file), size+len(file.Data)
	}
	return files, nil
}

// manifestPaths lists a folder as kubectl does: by name, and without its subfolders.
func manifestPaths(name string) ([]string, error) {
	if name == standardInput {
		return []string{name}, nil
	}
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return []string{name}, err
	}
	entries, err := os.ReadDir(name)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains(manifestExtensions, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(name, entry.Name()))
		}
	}
	if paths == nil {
		return nil, errors.New("the folder " + name + " has no .yaml, .yml or .json file outside its subfolders")
	}
	return paths, nil
}

func readManifest(path string, stdin io.Reader) (manifest.File, error) {
	if path == standardInput {
		data, err := readLimited(stdin)
		return manifest.File{Name: "standard input", Data: data}, err
	}
	data, err := readInput(path)
	return manifest.File{Name: path, Data: data}, err
}

func readInput(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readLimited(file)
}

// readLimited reads just enough for inject to see that an input is too large.
func readLimited(r io.Reader) ([]byte, error) {
	return io.ReadAll(io.LimitReader(r, inject.MaxInput+1))
}
