// Package output prints results the way kubectl does: tables, JSON or YAML, with colour and
// progress only on a terminal. Whatever it prints as text is stripped of control characters.
package output
