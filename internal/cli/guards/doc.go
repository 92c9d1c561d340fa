// Package guards finds the sidecars and gateways that run in a cluster, judges their health, and asks them for their
// status through the API server's port-forward. Every command that looks at a running guard does it through this
// package, so they cannot disagree.
package guards
