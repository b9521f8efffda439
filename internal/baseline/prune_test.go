package baseline

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestPruneKeepsWhatARunCannotShowToBeGone(t *testing.T) {
	for name, c := range map[string]struct {
		hasSource, passed bool
		old               Check
		stays             bool
	}{
		"a binary that runs away from its source": {passed: true, old: Check{Test: "TestB", Nth: 1}, stays: true},
		"the same, beside its source":             {hasSource: true, passed: true, old: Check{Test: "TestB", Nth: 1}},
		"a failure before the second check":       {hasSource: true, old: Check{Test: "TestA", Nth: 2}, stays: true},
		"a failure before a subtest":              {hasSource: true, old: Check{Test: "TestA/b", Nth: 1}, stays: true},
		"a pass without the second check":         {hasSource: true, passed: true, old: Check{Test: "TestA", Nth: 2}},
	} {
		u := Update{Store: &Store{Dir: t.TempDir()}}
		if c.hasSource {
			must(0, os.WriteFile(filepath.Join(u.Dir, "a_test.go"), []byte("func TestA("), 0o666))
		}
		figures := Figures{{Name: Peak}: 1}
		must(0, errors.Join(
			u.Change(func(f File) { f[c.old] = figures }),
			u.Record(Check{Test: "TestA", Nth: 1}, figures),
			u.Prune(Run{Started: func(string) bool { return false }, Complete: func(string) bool { return c.passed }}),
		))
		if stays := must(u.Read())[c.old] != nil; stays != c.stays {
			t.Errorf("%s: the old record stays: %t", name, stays)
		}
	}
}
