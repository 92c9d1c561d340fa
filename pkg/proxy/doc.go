// Package proxy is a reverse proxy for the Kubernetes API that keeps a caller's writes from undoing
// what an autoscaler, or another field manager, has set.
//
// To follow a request, start at RoundTrip in roundtrip.go, which calls the steps in order. For a write, guardWrite
// repeats three of them: read, plan and forward. The steps are in classify.go, read.go, forward.go and report.go,
// and exchange.go has the state that they share. This package does the I/O: internal/rule decides what becomes of a
// write, and internal/view edits the response.
//
// # Trust
//
// The proxy grants nothing. Every call that it makes for a request carries that request's own Authorization
// and Impersonate-* headers, on a transport that holds no credential, so the API server alone authenticates
// and authorizes. The proxy's own identity only lists and watches autoscalers, and reads discovery, CRDs
// and /readyz.
//
// After a 403, the proxy asks /readyz whether the server is still starting. It asks with the token
// that was refused and no impersonation. It asks as itself if the refused call was its own, or had no token.
//
// The caller's name is the sub claim of its bearer token, read but not verified. That is safe because the
// name only picks a rule, and the server verifies the same token on the same request. Nothing is reported
// under a name until the server has answered 2xx.
//
// It is no security boundary: a caller holds its own token, and can always bypass it.
package proxy
