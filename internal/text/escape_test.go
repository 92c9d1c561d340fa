package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPlain(t *testing.T) {
	for input, want := range map[string]string{
		"it's ünïcode":   "it's ünïcode",
		"a\x1b[2Jb":      `a\x1b[2Jb`,
		"two\r\nlines\t": `two\r\nlines\t`,
		"\u009b\u202e":   `\u009b\u202e`,
		"cut\xc2":        "cut\ufffd",
	} {
		assert.Equal(t, want, Plain(input))
	}
}
