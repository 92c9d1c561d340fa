package output

import "replicaguard.io/replicaguard/internal/text"

// Plain is text.Plain.
func Plain(s string) string { return text.Plain(s) }

// Command is text.Command.
func Command(words ...string) string { return text.Command(words...) }
