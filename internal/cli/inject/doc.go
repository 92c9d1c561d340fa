// Package inject puts replicaguard in front of an operator by editing its
// manifests, and takes it out again. It needs no cluster.
//
// Everything that it adds is known by its name, so an injection carries no
// record of its own: a second run reads the settings back from the pod, takes
// out what it finds and adds it afresh.
package inject
