//go:build ruleguard

// Package lint has the project's own rules for golangci-lint, which runs them through gocritic's ruleguard check.
package lint

import "github.com/quasilyte/go-ruleguard/dsl"

// assignmentInHead keeps a change of state out of the head of an if or a switch, where a reader overlooks it.
func assignmentInHead(m dsl.Matcher) {
	m.Match(`$*_ = $*_`, `$_ += $_`, `$_ -= $_`, `$_++`, `$_--`).
		Where(m["$$"].Node.Parent().Is("IfStmt") || m["$$"].Node.Parent().Is("SwitchStmt")).
		Report("move this assignment to a line of its own")
}

// untestedDeclaration allows a declaration in the head of an if only for a variable that the condition tests.
func untestedDeclaration(m dsl.Matcher) {
	m.Match(`if $x := $_; $cond { $*_ }`, `if $x := $_; $cond { $*_ } else { $*_ }`).
		Where(!m["cond"].Contains(`$x`)).
		Report("the condition does not test $x; declare that on a line of its own")
}
