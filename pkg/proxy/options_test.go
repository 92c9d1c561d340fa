package proxy

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnOutsideProgramCanNameEveryTypeInOptions(t *testing.T) {
	source, err := os.ReadFile("options.go")
	require.NoError(t, err)
	seen := map[reflect.Type]bool{}
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if seen[typ] {
			return
		}
		if seen[typ] = true; strings.Contains(typ.PkgPath(), "/internal/") {
			assert.Contains(t, string(source), " = "+typ.String()+"\n", "it needs an alias")
		}
		switch typ.Kind() {
		case reflect.Pointer, reflect.Slice:
			visit(typ.Elem())
		case reflect.Func:
			for result := range typ.Outs() {
				visit(result)
			}
		case reflect.Struct:
			for field := range typ.Fields() {
				if field.IsExported() {
					visit(field.Type)
				}
			}
		}
	}
	visit(reflect.TypeFor[Options]())
	for _, f := range []Finding{Answer{}, Decision{}, WroteBack{}, Released{}, Annotated{}, Problem{}, Resolved{}} {
		visit(reflect.TypeOf(f))
	}
}
