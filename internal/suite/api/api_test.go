// Package api holds the public API to what has been released.
package api

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

var root = flag.String("root", "../../..", "the checkout to read")

func typesOf(fields *ast.FieldList) string {
	var all []string
	for i := 0; fields != nil && i < len(fields.List); i++ {
		all = append(all, slices.Repeat([]string{types.ExprString(fields.List[i].Type)}, max(len(fields.List[i].Names), 1))...)
	}
	return "(" + strings.Join(all, ", ") + ")"
}

// declared lists what a file exports, without the names of parameters.
func declared(file *ast.File) (lines []string) {
	add := func(name *ast.Ident, format string, args ...any) {
		if name.IsExported() {
			lines = append(lines, file.Name.Name+": "+fmt.Sprintf(format, args...))
		}
	}
	ast.FileExports(file)
	ast.Inspect(file, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.FuncDecl:
			if receiver := strings.Trim(typesOf(n.Recv), "(*)"); receiver == "" || ast.IsExported(receiver) {
				add(n.Name, "func %s %s %s%s %s", typesOf(n.Recv), n.Name, typesOf(n.Type.TypeParams), typesOf(n.Type.Params), typesOf(n.Type.Results))
			}
		case *ast.ValueSpec:
			for i, name := range n.Names {
				if name.Obj.Kind == ast.Con {
					add(name, "const %s = %s", name, types.ExprString(n.Values[i]))
				} else {
					add(name, "var %s", name)
				}
			}
		case *ast.TypeSpec:
			record, ok := n.Type.(*ast.StructType)
			if !ok {
				add(n.Name, "type %s %s", n.Name, types.ExprString(n.Type))
				break
			}
			add(n.Name, "type %s struct", n.Name)
			for _, field := range record.Fields.List {
				for _, name := range field.Names {
					add(n.Name, "field %s.%s %s", n.Name, name, types.ExprString(field.Type))
				}
				if field.Names == nil {
					add(n.Name, "field %s embeds %s", n.Name, types.ExprString(field.Type))
				}
			}
		default:
			return true
		}
		return false
	})
	return lines
}

// Each file of testdata lists what a release added, and next.txt what the next one adds.
func TestAPIIsWhatWasReleasedAndWhatIsPlanned(t *testing.T) {
	var got, want []string
	for _, pattern := range []string{"gpumemtest/*.go", "cudaglue/*.go", "cudaglue/*/*.go"} {
		for _, path := range cudatest.Must(filepath.Glob(filepath.Join(*root, pattern))) {
			if !strings.HasSuffix(path, "_test.go") {
				got = append(got, declared(cudatest.Must(parser.ParseFile(token.NewFileSet(), path, nil, 0)))...)
			}
		}
	}
	for _, path := range cudatest.Must(filepath.Glob("testdata/*.txt")) {
		for line := range strings.Lines(string(cudatest.Must(os.ReadFile(path)))) {
			if want = append(want, strings.TrimSpace(line)); !slices.Contains(got, want[len(want)-1]) {
				t.Errorf("gone, though %s promises it: %s", path, line)
			}
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("new, and not in testdata/next.txt: %s", line)
		}
	}
}
