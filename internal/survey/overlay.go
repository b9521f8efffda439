package survey

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The overlay adds a check to every test of a package, in copies that the go command builds in place of the files.

// libraryPackage is the package that the added code imports. It reaches this one, which is internal, by go:linkname.
const libraryPackage = "github.com/gpumem/gpumem/gpumemtest"

const thisPackage = "github.com/gpumem/gpumem/internal/survey"

// One file of each package gets these: the imports on the line of its package clause, and the hooks at its end.
const imports = `; import (_gpumemTesting "testing"; _ "unsafe"; _ "` + libraryPackage + `")`

const hooks = `

//go:linkname _gpumemStart ` + thisPackage + `.surveyStart
func _gpumemStart() bool

//go:linkname _gpumemTest ` + thisPackage + `.surveyTest
func _gpumemTest(*_gpumemTesting.T, string, string, func(*_gpumemTesting.T), bool)

var _ = _gpumemStart()
`

// overlay is the file that go's -overlay flag reads, with the folder for the copies.
type overlay struct {
	Replace map[string]string
	Dir     string `json:"-"`
}

// add rewrites test files, which all have the same package clause.
func (o *overlay) add(importPath, dir string, files []string) error {
	first := true
	for _, file := range files {
		path := filepath.Join(dir, file)
		source, replaced := o.Replace[path]
		if !replaced {
			source = path
		}
		text, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if changed := rewrite(importPath, text, first); changed != nil {
			if first, err = false, o.put(path, changed); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *overlay) put(path string, text []byte) error {
	file, err := os.CreateTemp(o.Dir, "*.go")
	if err != nil {
		return err
	}
	o.Replace[path] = file.Name()
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// write returns the path to give to -overlay.
func (o *overlay) write() (string, error) {
	text, err := json.Marshal(o)
	if err != nil {
		return "", err
	}
	path := filepath.Join(o.Dir, "overlay")
	return path, os.WriteFile(path, text, 0o666)
}

// rewrite adds a call after the opening brace of each test, so that no line moves.
// It returns nil for a file without tests, and for a broken one, which is the compiler's to report.
func rewrite(importPath string, text []byte, withHooks bool) (changed []byte) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "", text, parser.SkipObjectResolution)
	if err != nil {
		return nil
	}
	done := 0
	insert := func(at token.Pos, code string) {
		offset := positions.File(file.Package).Offset(at)
		changed, done = append(append(changed, text[done:offset]...), code...), offset
	}
	for _, decl := range file.Decls {
		f, ok := decl.(*ast.FuncDecl)
		if !ok || !isTest(f) {
			continue
		}
		if withHooks && changed == nil {
			insert(file.Name.End(), imports)
		}
		param, t := f.Type.Params.List[0], "_gpumemT"
		switch {
		case len(param.Names) == 0:
			insert(param.Pos(), t+" ")
		case param.Names[0].Name == "_":
			insert(param.Pos()+1, t[1:])
		default:
			t = param.Names[0].Name
		}
		insert(f.Body.Lbrace+1, fmt.Sprintf("_gpumemTest(%s, %q, %q, %[3]s, %t);", t, importPath, f.Name.Name, forks(f.Body, t) == 0))
	}
	if changed == nil {
		return nil
	}
	if changed = append(changed, text[done:]...); withHooks {
		changed = append(changed, hooks...)
	}
	return changed
}

func isTest(f *ast.FuncDecl) bool {
	rest, ok := strings.CutPrefix(f.Name.Name, "Test")
	if first, _ := utf8.DecodeRuneInString(rest); !ok || unicode.IsLower(first) || f.Recv != nil || f.Body == nil ||
		f.Type.TypeParams != nil || f.Type.Params.NumFields() != 1 || f.Type.Results.NumFields() != 0 {
		return false
	}
	pointer, ok := f.Type.Params.List[0].Type.(*ast.StarExpr)
	if !ok {
		return false
	}
	name, _ := pointer.X.(*ast.Ident) // after a dot import
	if qualified, ok := pointer.X.(*ast.SelectorExpr); ok {
		name = qualified.Sel
	}
	return name != nil && name.Name == "T"
}

// forks counts the places where a test may start a subtest or a goroutine. Whatever is given t may.
func forks(body *ast.BlockStmt, t string) (n int) {
	ast.Inspect(body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.GoStmt:
			n++
		case *ast.SelectorExpr:
			_, simple := node.X.(*ast.Ident)
			if node.Sel.Name == "Run" || node.Sel.Name == "Go" {
				n++
			}
			return !simple
		case *ast.Ident:
			if node.Name == t {
				n++
			}
		}
		return true
	})
	return n
}
