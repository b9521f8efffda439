package survey

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func rewrite(t *testing.T, source string) string {
	t.Helper()
	file := parseTestFile("", []byte(source))
	file.callHooks(false, false)
	return string(file.rewritten())
}

func TestRewriteAddsACallToEachTest(t *testing.T) {
	for name, c := range map[string]struct{ source, want string }{
		"a named parameter": {
			`func TestA(x *testing.T) { work() }`,
			`func TestA(x *testing.T) {if _gpumemTest(x, "TestA", false, true) { return }; work() }`,
		},
		"no name": {
			`func TestA(*testing.T) {}`,
			`func TestA(_gpumemT *testing.T) {if _gpumemTest(_gpumemT, "TestA", false, true) { return };}`,
		},
		"a blank name": {
			`func TestA(_ *testing.T) {}`,
			`func TestA(_gpumemT *testing.T) {if _gpumemTest(_gpumemT, "TestA", false, true) { return };}`,
		},
		"TestMain": {
			`func TestMain(m *M) { defer os.Exit(2); os.Exit(m.Run(),) }`,
			`func TestMain(m *M) {defer _gpumemMain()(); defer os.Exit(2); os.Exit(_gpumemExit(m.Run()),) }`,
		},
		"a dot import": {
			`func Test(t *T) {}`,
			`func Test(t *T) {if _gpumemTest(t, "Test", false, true) { return };}`,
		},
		"a renamed import": {
			`func Test_a(t *std.T) {}`,
			`func Test_a(t *std.T) {if _gpumemTest(t, "Test_a", false, true) { return };}`,
		},
		"two tests, and what is between them": {
			"func TestA(t *T) { // é\n}\nfunc f() {}\nfunc TestÉ(t *T) {\n}\n",
			`func TestA(t *T) {if _gpumemTest(t, "TestA", false, true) { return }; // é` + "\n}\nfunc f() {}\n" +
				`func TestÉ(t *T) {if _gpumemTest(t, "TestÉ", false, true) { return };` + "\n}\n",
		},
	} {
		const clause = "package p\n"
		if got := rewrite(t, clause+c.source); got != clause+c.want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, clause+c.want)
		}
	}
}

func TestRewriteLeavesAloneWhatIsNoTest(t *testing.T) {
	for _, source := range []string{
		`func Testify(t *testing.T) {}`,
		`func Testé(t *testing.T) {}`,
		`func Helper(t *testing.T) {}`,
		`func TestA(m *testing.M) {}`,
		`func BenchmarkA(b *testing.B) {}`,
		`func (suite) TestA(t *testing.T) {}`,
		`func TestA() {}`,
		`func TestA(t, u *testing.T) {}`,
		`func TestA(t testing.T) {}`,
		`func TestA(t *[]T) {}`,
		`func TestA(t *testing.T) error { return nil }`,
		`func TestA[T any](t *T) {}`,
		`func TestA(t *testing.T)`,
		`var TestA = func(t *testing.T) {}`,
		`// func TestA(t *testing.T) {}`,
	} {
		if got := rewrite(t, "package p\n"+source); got != "package p\n"+source {
			t.Errorf("%s became\n%s", source, got)
		}
	}
}

func TestOnlyATestThatCannotForkIsHeldOnItsThread(t *testing.T) {
	for body, want := range map[string]bool{
		`work()`:                    true,
		`t.Log(x.t)`:                true,
		`t.Run("a", sub)`:           false,
		`go work()`:                 false,
		`group.Go(work)`:            false,
		`helper(t)`:                 false,
		`newSuite(t).Start()`:       false,
		`defer func() { go f() }()`: false,
	} {
		got := rewrite(t, "package p\nfunc TestA(t *testing.T) { "+body+" }")
		if alone := strings.Contains(got, "false, true)"); alone != want {
			t.Errorf("%s: alone is %t, want %t", body, alone, want)
		}
	}
}

func TestHooksMoveNoLine(t *testing.T) {
	const source = `//go:build gpu

package p // a comment

import "testing"

func TestA(t *testing.T) {
}

func TestB(t *testing.T) {
} // and no newline`
	positions := token.NewFileSet()
	original := parseTestFile("", []byte(source))
	original.declareHooks()
	original.callHooks(false, false)
	file, err := parser.ParseFile(positions, "", original.rewritten(), 0)
	if err != nil {
		t.Fatal(err)
	}
	var got []int
	for _, decl := range file.Decls {
		got = append(got, positions.Position(decl.Pos()).Line)
	}
	// Our imports, the user's, the two tests, and then the three hooks.
	same(t, "the lines of the declarations", got, []int{3, 5, 7, 10, 14, 17, 20})
}

func TestOverlayPutsTheHooksInOneCopyAndEditsNoFile(t *testing.T) {
	dir := t.TempDir()
	sources := map[string]string{
		"a_test.go": "package p\nfunc helper() {}",
		"b_test.go": "package p\nfunc TestB(t *testing.T) {}",
		"c_test.go": "package p\nfunc TestOnDisk(t *testing.T) {}",
		"theirs.go": "package p\nfunc TestInTheirOverlay(t *testing.T) {}",
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	for name, text := range sources {
		succeeds(t, os.WriteFile(in(name), []byte(text), 0o666))
	}
	read := func(path string) string {
		t.Helper()
		text, err := os.ReadFile(path)
		succeeds(t, err)
		return string(text)
	}

	o := &overlay{Dir: t.TempDir(), Replace: map[string]string{in("c_test.go"): in("theirs.go")}}
	succeeds(t, o.add(&goPackage{Dir: dir, TestGoFiles: []string{"b_test.go", "a_test.go", "c_test.go"}}, false))
	path, err := o.write()
	succeeds(t, err)
	var written struct{ Replace map[string]string }
	succeeds(t, json.Unmarshal([]byte(read(path)), &written))

	same(t, "the number of copies", len(written.Replace), 2)
	if b := read(written.Replace[in("b_test.go")]); !strings.Contains(b, imports) || !strings.HasSuffix(b, hooks+addedMain) {
		t.Errorf("the first file lacks the hooks:\n%s", b)
	}
	c := read(written.Replace[in("c_test.go")])
	if !strings.Contains(c, `"TestInTheirOverlay"`) || strings.Contains(c, hooks) {
		t.Errorf("want the user's replacement with a call and no hooks, got\n%s", c)
	}
	for name, text := range sources {
		same(t, name, read(in(name)), text)
	}
	if o.add(&goPackage{Dir: dir, TestGoFiles: []string{"missing_test.go"}}, false) == nil {
		t.Error("a file that cannot be read would go unchecked, without an error")
	}
}
