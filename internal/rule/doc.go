// Package rule decides what becomes of a write. It does no I/O.
//
// A rule answers three questions: does it apply to this write, what must be read for it, and, given those
// reads, which changes and findings follow. Each is one row in the table in plan.go, and one file.
// The proxy asks Applies, then Needs, reads that, and gives it to NewPlan.
package rule
