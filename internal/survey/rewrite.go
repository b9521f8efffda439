package survey

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file adds the calls of the hooks to one test file, so that no line moves.

// libraryPackage is the package that the added code imports. It reaches this one, which is internal, by go:linkname.
const libraryPackage = "github.com/gpumem/gpumem/gpumemtest"

const thisPackage = "github.com/gpumem/gpumem/internal/survey"

// One file of each package gets these: the imports on the line of its package clause, and the hooks at its end.
const imports = `; import (_gpumemTesting "testing"; _ "unsafe"; _ "` + libraryPackage + `")`

const hooks = `

//go:linkname _gpumemTest ` + thisPackage + `.testHook
func _gpumemTest(*_gpumemTesting.T, string, bool, bool) bool

//go:linkname _gpumemMain ` + thisPackage + `.mainHook
func _gpumemMain() func()

//go:linkname _gpumemExit ` + thisPackage + `.exitHook
func _gpumemExit(int) int
`

const mainCall = "defer _gpumemMain()();"

// addedMain is for a package that has none.
const addedMain = "\nfunc TestMain(m *_gpumemTesting.M) { " + mainCall + " m.Run() }\n"

// testFile is a test file, and what is to be added to it.
type testFile struct {
	path       string
	text       []byte
	syntax     *ast.File
	positions  *token.File
	insertions []insertion
}

type insertion struct {
	offset int
	code   string
}

// parseTestFile returns nil for a broken one, which is the compiler's to report.
func parseTestFile(path string, text []byte) *testFile {
	positions := token.NewFileSet()
	syntax, err := parser.ParseFile(positions, "", text, parser.SkipObjectResolution)
	if err != nil {
		return nil
	}
	return &testFile{path: path, text: text, syntax: syntax, positions: positions.File(syntax.Package)}
}

func (f *testFile) insert(at token.Pos, code string) {
	f.insertions = append(f.insertions, insertion{f.positions.Offset(at), code})
}

func (f *testFile) addAtEnd(code string) {
	f.insertions = append(f.insertions, insertion{len(f.text), code})
}

func (f *testFile) declareHooks() {
	f.insert(f.syntax.Name.End(), imports)
	f.addAtEnd(hooks)
}

func (f *testFile) rewritten() (text []byte) {
	slices.SortStableFunc(f.insertions, func(a, b insertion) int { return cmp.Compare(a.offset, b.offset) })
	done := 0
	for _, in := range f.insertions {
		text = append(append(text, f.text[done:in.offset]...), in.code...)
		done = in.offset
	}
	return append(text, f.text[done:]...)
}

// callHooks reports whether the file declares anything named TestMain. hasCoroutines says that no test may be held.
func (f *testFile) callHooks(external, hasCoroutines bool) (hasMain bool) {
	for _, decl := range f.syntax.Decls {
		function, ok := decl.(*ast.FuncDecl)
		if !ok || function.Recv != nil {
			continue
		}
		isMain := function.Name.Name == "TestMain"
		hasMain = hasMain || isMain
		switch parameterOf(function) {
		case "T":
			t := f.nameParameter(function.Type.Params.List[0])
			mayHold := !hasCoroutines && !mayFork(function.Body, t)
			call := fmt.Sprintf("if _gpumemTest(%s, %q, %t, %t) { return };", t, function.Name.Name, external, mayHold)
			f.insert(function.Body.Lbrace+1, call)
		case "M":
			if isMain {
				f.insert(function.Body.Lbrace+1, mainCall)
				f.wrapExits(function.Body)
			}
		}
	}
	return hasMain
}

// nameParameter returns its name, and gives it one if it has none.
func (f *testFile) nameParameter(param *ast.Field) string {
	const ours = "_gpumemT"
	switch {
	case len(param.Names) == 0:
		f.insert(param.Pos(), ours+" ")
	case param.Names[0].Name == "_":
		f.insert(param.Pos()+1, ours[1:])
	default:
		return param.Names[0].Name
	}
	return ours
}

// wrapExits puts the hook around the argument of each os.Exit that is not deferred, and so evaluated too early.
func (f *testFile) wrapExits(body *ast.BlockStmt) {
	ast.Inspect(body, func(node ast.Node) bool {
		statement, ok := node.(*ast.ExprStmt)
		if !ok {
			return true
		}
		call, ok := statement.X.(*ast.CallExpr)
		if ok && len(call.Args) == 1 && f.source(call.Fun) == "os.Exit" {
			f.insert(call.Args[0].Pos(), "_gpumemExit(")
			f.insert(call.Args[0].End(), ")")
		}
		return true
	})
}

// parameterOf returns "T" for a test, "M" for a TestMain, and something else for any other function.
func parameterOf(f *ast.FuncDecl) string {
	rest, hasPrefix := strings.CutPrefix(f.Name.Name, "Test")
	first, _ := utf8.DecodeRuneInString(rest)
	takesOneAndReturnsNone := f.Type.Params.NumFields() == 1 && f.Type.Results.NumFields() == 0
	isPlain := f.Body != nil && f.Type.TypeParams == nil && takesOneAndReturnsNone
	if !hasPrefix || unicode.IsLower(first) || !isPlain {
		return ""
	}
	pointer, ok := f.Type.Params.List[0].Type.(*ast.StarExpr)
	if !ok {
		return ""
	}
	switch name := pointer.X.(type) {
	case *ast.Ident: // after a dot import
		return name.Name
	case *ast.SelectorExpr:
		return name.Sel.Name
	}
	return ""
}

// mayFork reports whether a test may start a subtest or a goroutine, which gets the test's thread only
// while that is free. Whatever is given t may.
func mayFork(body *ast.BlockStmt, t string) (may bool) {
	ast.Inspect(body, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.GoStmt:
			may = true
		case *ast.SelectorExpr:
			may = may || node.Sel.Name == "Run" || node.Sel.Name == "Go"
			_, isSimple := node.X.(*ast.Ident)
			return !isSimple
		case *ast.Ident:
			may = may || node.Name == t
		}
		return true
	})
	return may
}

func (f *testFile) source(node ast.Node) string {
	return string(f.text[f.positions.Offset(node.Pos()):f.positions.Offset(node.End())])
}
