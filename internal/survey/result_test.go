package survey

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/internal/ledger"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(result{})); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func succeeds(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestResultComesBackFromItsFolderWhole(t *testing.T) {
	sites := []siteTotal{{
		Source: sourceLine{"p.f", "f.go", 3}, Callers: []sourceLine{{"p.g", "g.go", 4}},
		Handle: "stream", Amount: ledger.Amount{Count: 2, Bytes: 1<<53 + 1},
	}}
	want := []result{{
		Package: "m/../p", Test: "Test" + strings.Repeat("É", 300), // no name for a file
		Measured: true, Simulated: true, Peak: 1 << 40,
		Leaks: sites, Known: sites, Kept: sites,
		Fixed: []string{"p.g"}, Findings: []string{"two\nlines"}, Doubts: []string{`"<why>"`},
	}}
	folder := resultFolder(t.TempDir())
	succeeds(t, folder.put(want))
	succeeds(t, os.WriteFile(filepath.Join(string(folder), "overlay"), []byte("{"), 0o666)) // it shares the folder
	got, err := folder.all()
	succeeds(t, err)
	same(t, "the results", got, want)
}

func TestLostResultIsAnError(t *testing.T) {
	r := []result{{Package: "p", Test: "TestA"}}
	missing := resultFolder(filepath.Join(t.TempDir(), "missing"))
	if missing.put(r) == nil {
		t.Error("a missing folder took a result")
	}
	if _, err := missing.all(); err == nil {
		t.Error("a missing folder was read")
	}

	damaged := resultFolder(t.TempDir())
	succeeds(t, os.WriteFile(filepath.Join(string(damaged), "0.json"), []byte("{"), 0o666))
	succeeds(t, damaged.put(r)) // it is read later, and must not clear the error
	if _, err := damaged.all(); err == nil {
		t.Error("a damaged result was read")
	}
}
