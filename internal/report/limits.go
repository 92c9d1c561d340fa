package report

import (
	"strings"
)

// What one proxy remembers. Past a limit, the entry that has been quiet for longest goes.
const (
	maxWorkloads       = 2000
	maxOperators       = 500
	maxUnroutedCallers = 20
	maxProblems        = 100
	maxProcesses       = 10
	maxEventSeries     = maxWorkloads
	// Callers beyond maxCallerLabels share one value of the metrics' caller label.
	maxCallerLabels = 100
	maxFields       = 5
	maxFieldLength  = 200
	maxTextLength   = 1000
)

// clip shortens a text, and copies it so that it keeps no request's buffer alive.
func clip(text string, length int) string {
	if len(text) <= length {
		return strings.Clone(text)
	}
	return strings.ToValidUTF8(text[:length], "") + "..."
}
