// Package rewrite edits the body of a write to the Kubernetes API: bytes in, bytes out, no I/O.
//
// Parse reads a body. Write.Against relates it to the live object, and the resulting Edit
// tells what the write would do and collects changes to it. Changes are spliced into the bytes
// as they came, so unknown fields, large integers, repeated keys and invalid values reach the
// server as the caller sent them. YAML alone is first converted to JSON, by the function
// that the server itself uses.
//
// Object.Disown splices managedFields in the same way, since it runs on every object that the view shows.
// For a Deployment's entry that takes 20 allocations, and a round trip through fieldpath.Set takes 171.
package rewrite
