// Package report turns the proxy's decisions into the log, Prometheus metrics, Events and /status.
//
// All four are fed from the same decision.Decision, so they agree. Nothing here blocks a request,
// and everything that is remembered has a limit: see limits.go.
package report
