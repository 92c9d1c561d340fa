// Package check verifies a policy and what a guard needs of its cluster: the server's version,
// the permissions of the guard and of the routed accounts, and a gateway's certificate. It changes
// nothing, and each finding that is not a pass says how to fix it.
package check
