// Package api holds the public API to what has been released.
//
// Each file of testdata lists what one release added, a declaration on each line, and is named for that
// release's commit. Together they must list exactly what the public packages export.
//
//   - To add a name, run this test, and copy each line that it calls new into testdata/next.txt.
//     Create that file if there is none.
//   - To release, rename next.txt after the released commit.
//   - If a line is gone, a program that uses the name may no longer build. Put the name back as it was,
//     and leave the list alone. Only next.txt may lose or change a line.
//
// The flag -root reads another checkout, such as that of a release.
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

// typesOf leaves out the names of parameters, which no caller depends on.
func typesOf(fields *ast.FieldList) string {
	var all []string
	if fields != nil {
		for _, field := range fields.List {
			for range max(len(field.Names), 1) {
				all = append(all, types.ExprString(field.Type))
			}
		}
	}
	return "(" + strings.Join(all, ", ") + ")"
}

func funcLines(f *ast.FuncDecl) []string {
	receiver := strings.Trim(typesOf(f.Recv), "(*)")
	if !f.Name.IsExported() || receiver != "" && !ast.IsExported(receiver) {
		return nil
	}
	signature := typesOf(f.Type.TypeParams) + typesOf(f.Type.Params) + " " + typesOf(f.Type.Results)
	return []string{fmt.Sprintf("func %s %s %s", typesOf(f.Recv), f.Name, signature)}
}

// valueLines gives a constant's value, and a variable's only where nothing else shows its type.
func valueLines(keyword token.Token, spec *ast.ValueSpec) (lines []string) {
	for i, name := range spec.Names {
		if !name.IsExported() {
			continue
		}
		line := keyword.String() + " " + name.Name
		if spec.Type != nil {
			line += " " + types.ExprString(spec.Type)
		}
		var value string
		if i < len(spec.Values) {
			value = types.ExprString(spec.Values[i])
		}
		switch {
		case keyword == token.VAR && spec.Type != nil:
		case strings.HasPrefix(value, "errors.New("):
			line += " error"
		case value != "":
			line += " = " + value
		}
		lines = append(lines, line)
	}
	return lines
}

func typeLines(spec *ast.TypeSpec) []string {
	if !spec.Name.IsExported() {
		return nil
	}
	start := "type " + spec.Name.Name + " "
	if spec.TypeParams != nil {
		start += typesOf(spec.TypeParams) + " "
	}
	if spec.Assign.IsValid() {
		start += "= "
	}
	switch t := spec.Type.(type) {
	case *ast.StructType:
		return append(fieldLines(spec.Name.Name, t), start+"struct")
	case *ast.InterfaceType:
		isPrivate := func(method *ast.Field) bool { return method.Names != nil && !method.Names[0].IsExported() }
		t.Methods.List = slices.DeleteFunc(t.Methods.List, isPrivate)
	}
	return []string{start + types.ExprString(spec.Type)}
}

func fieldLines(owner string, record *ast.StructType) (lines []string) {
	for _, field := range record.Fields.List {
		if field.Names == nil {
			lines = append(lines, fmt.Sprintf("field %s embeds %s", owner, types.ExprString(field.Type)))
		}
		for _, name := range field.Names {
			if name.IsExported() {
				lines = append(lines, fmt.Sprintf("field %s.%s %s", owner, name, types.ExprString(field.Type)))
			}
		}
	}
	return lines
}

// declared lists what a file exports.
func declared(file *ast.File) (lines []string) {
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			lines = append(lines, funcLines(decl)...)
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.ValueSpec:
					lines = append(lines, valueLines(decl.Tok, spec)...)
				case *ast.TypeSpec:
					lines = append(lines, typeLines(spec)...)
				}
			}
		}
	}
	for i := range lines {
		lines[i] = file.Name.Name + ": " + lines[i]
	}
	return lines
}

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
			line = strings.TrimSpace(line)
			want = append(want, line)
			if !slices.Contains(got, line) {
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

func TestRetypingChangesTheList(t *testing.T) {
	list := func(source string) []string {
		return declared(cudatest.Must(parser.ParseFile(token.NewFileSet(), "", "package p; "+source, 0)))
	}
	for _, c := range []struct {
		before, after string
		compatible    bool
	}{
		{before: `func F(int)`, after: `func F(int64)`},
		{before: `func (T) M()`, after: `func (*T) M()`},
		{before: `const C T = 1`, after: `const C = 1`},
		{before: `var V error`, after: `var V any`},
		{before: `var V = errors.New("a")`, after: `var V = &failure{}`},
		{before: `type T int`, after: `type T = int`},
		{before: `type T struct{ F int }`, after: `type T struct{ F uint }`},
		{before: `type T interface{ ~int | ~uint }`, after: `type T interface{ ~int }`},
		{before: `func F(a, b int)`, after: `func F(x int, y int)`, compatible: true},
		{before: `var V = errors.New("a")`, after: `var V error = other`, compatible: true},
		{before: `type T struct{ a int }`, after: `type T struct{ b uint }`, compatible: true},
		{before: `type T interface{ a() }`, after: `type T interface{ b() }`, compatible: true},
	} {
		before, after := list(c.before), list(c.after)
		if slices.Equal(before, after) != c.compatible {
			t.Errorf("%s is listed as %q, and %s as %q", c.before, before, c.after, after)
		}
	}
}
