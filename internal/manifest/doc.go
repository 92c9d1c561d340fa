// Package manifest edits Kubernetes manifests as text.
//
// A YAML library that decodes and encodes again moves indentation, blank lines
// and comments, which buries a small change in a large diff. Here the parser
// only finds positions. An edit splices text in or out, and is accepted only if
// the result reads as the old value with exactly that change. So a removal
// undoes an addition byte for byte.
//
// Editing yaml.v3's nodes, which kyaml is built on, was measured and takes a fifth less code. But it drops a comment
// that follows an opening bracket, moves one that follows an anchor, restyles block scalars, and took 640 MB for a
// List of 2.35 MB, where this takes 145 MB.
package manifest
