// Package inject is the inject command. It puts a guard in front of an operator by editing the operator's manifests,
// and takes it out again. It needs no cluster. It picks the workloads and prints the result, and package guard makes
// the edits.
package inject
