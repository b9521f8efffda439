package baseline

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func version1() string { return string(must(os.ReadFile("testdata/version1.baseline"))) }

// Every release must open this file. Never change it.
func TestVersion1OpensWhateverAnEditorDidToIt(t *testing.T) {
	want := File{
		{"TestForward", 1, false}: {
			{Allocs, ""}: 3, {Bytes, ""}: 3 << 20, {Copied, ""}: 4096, {Peak, ""}: 2 << 20,
			{Bytes, "example.com/model.(*Net).Forward"}: 3 << 20,
		},
		{"TestForward", 1, true}:        {{Allocs, ""}: 2},
		{"TestOdd/\"a\"_b\n", 2, false}: {{Peak, ""}: 0},
		{"TestOld", 0, false}: {
			{LeakedHandles, "TestOld.func"}:          1,
			{LeakedAllocs, "example.com/model.load"}: 2,
			{LeakedBytes, "example.com/model.load"}:  1024,
		},
	}
	text := version1()
	reversed := slices.Collect(strings.Lines(text))
	slices.Reverse(reversed)
	for _, edited := range []string{
		text,
		"\ufeff" + strings.ReplaceAll(text, "\n", "\r\n\r\n"),
		strings.Join(reversed, ""),
		strings.TrimSpace(text),
		text + text,
	} {
		if got, err := Parse(edited); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%q: %v\n%s", edited, err, cmp.Diff(want, got))
		}
	}
	if got := string(want.Format()); got != text {
		t.Errorf("it is written as\n%s", got)
	}
}

func TestBadFileNamesTheLineAndIsLeftAlone(t *testing.T) {
	const head = "gpumem baseline 1\n\n"
	for text, want := range map[string]string{
		head + "<<<<<<< HEAD\n":                         ":3: this is a merge conflict",
		"what a later one holds\ngpumem baseline 3\n":   ":2: the file has version \"3\"",
		head + `"T" 1 gpu peak`:                         ":3: this is not",
		head + `"T" 1 gpu peak -1`:                      ":3: this is not",
		head + `"T" 1 tpu peak 1`:                       ":3: this is not",
		head + `"T 1 gpu peak 1`:                        ":3: this is not",
		head + `"T" 1 gpu leaked-bytes 1`:               ":3: this is not",
		head + "\"T\" 1 gpu peak 1\n\"T\" 1 gpu peak 2": ":4: an earlier line",
		`"T" 1 gpu peak 1`:                              ":1: the line \"gpumem baseline 1\" is missing",
	} {
		s := Store{Dir: t.TempDir()}
		if err := replace(s.path(), []byte(text)); err != nil {
			t.Fatal(err)
		}
		err := s.Change(func(f File) { f[Check{Test: "T"}] = Figures{{Peak, ""}: 1} })
		if err == nil || !strings.Contains(err.Error(), Name+want) {
			t.Errorf("%q: %v", text, err)
		}
		if after := string(must(os.ReadFile(s.path()))); after != text {
			t.Errorf("%q became %q", text, after)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(version1())
	f.Add("gpumem baseline 1\n\"\\xff\" 0 sim bytes \"\" 1")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse(text)
		if err != nil {
			return
		}
		if second, err := Parse(string(first.Format())); err != nil || !cmp.Equal(first, second) {
			t.Errorf("%v\n%s", err, cmp.Diff(first, second))
		}
	})
}

func TestWritersLoseNothingAndKeepTheHighest(t *testing.T) {
	dir := t.TempDir()
	var writers sync.WaitGroup
	for i := range 16 {
		writers.Go(func() {
			u := Update{Store: &Store{Dir: dir}} // as another process has
			for _, value := range []int64{1, 3, 2} {
				if err := u.Record(Check{Test: fmt.Sprint(i)}, Figures{{Peak, ""}: value}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if text := string(must((&Store{Dir: dir}).Read()).Format()); strings.Count(text, " peak 3\n") != 16 {
		t.Error(text)
	}
}

func TestPruneDropsOnlyWhatIsGone(t *testing.T) {
	u := Update{Store: &Store{Dir: t.TempDir()}}
	source := []byte("func TestRan(\nfunc TestTagged(")
	if err := os.WriteFile(filepath.Join(u.Dir, "a_test.go"), source, 0o666); err != nil {
		t.Fatal(err)
	}
	stays := map[Check]bool{
		{"TestRan/a", 1, false}:            true,
		{"TestRan/skipped", 1, false}:      true,
		{"TestRan/skipped/deep", 1, false}: true,
		{"TestTagged", 1, false}:           true,
		{"TestTagged/a", 1, false}:         true,
		{"TestRan/gone", 1, true}:          true,
		{"TestRan", 0, false}:              true,
		{"TestRan/a", 2, false}:            false,
		{"TestRan/gone", 1, false}:         false,
		{"TestGone", 0, false}:             false,
		{"TestGone/a", 1, true}:            false,
	}
	figures := Figures{{Peak, ""}: 1}
	if err := errors.Join(u.Change(func(f File) {
		for c := range stays {
			f[c] = figures
		}
	}), u.Record(Check{"TestRan/a", 1, false}, figures), u.Prune(Run{
		Started:  func(name string) bool { return name == "TestRan/a" || name == "TestRan/skipped" },
		Complete: func(string) bool { return true },
	})); err != nil {
		t.Fatal(err)
	}
	for c, want := range stays {
		if got := must(u.Read())[c] != nil; got != want {
			t.Errorf("%v is there: %v", c, got)
		}
	}
}

// Every release must open this file too.
func TestVersion2HasTheRecordsOfPackages(t *testing.T) {
	const load = "example.com/model.load"
	want := File{
		{"TestLoad", 0, false}: {{Peak, ""}: 2048, {Peak, load}: 2048, {LeakedBytes, load}: 1024},
		OfPackage("", false): {
			{KeptBytes, ""}: 4096, {KeptHandles, ""}: 1, {SpareBytes, ""}: 512,
			{KeptBytes, "example.com/model.fill"}: 4096,
		},
		OfPackage("-run=A|B -short", true): {{KeptBytes, ""}: 0},
	}
	text := string(must(os.ReadFile("testdata/version2.baseline")))
	if got, err := Parse(text); err != nil || !cmp.Equal(got, want) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, got))
	}
	if got := string(want.Format()); got != text {
		t.Errorf("it is written as\n%s", got)
	}
}
