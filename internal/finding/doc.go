// Package finding holds the findings: the values in which the proxy says what it did with a write, and why.
// The log, the metrics, Events and /status are all made from them. It does no I/O.
package finding
