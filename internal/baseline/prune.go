package baseline

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Run is what is known of a run of all the package's tests.
type Run struct {
	Started  func(subtest string) bool
	Complete func(test string) bool // it passed, so it reached every check that it has
}

// Prune drops the records of tests, subtests and checks that are gone.
// A test that a build tag, a skip or a failure kept from its checks is not gone.
func (u *Update) Prune(run Run) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	e := u.evidenceOf(run)
	return u.Change(func(f File) {
		maps.DeleteFunc(f, func(c Check, _ Figures) bool { return u.recorded[c] == nil && e.isGone(c) })
	})
}

// testOn is a test or subtest on one kind of device. A run on one kind says nothing about the other.
type testOn struct {
	name      string
	simulated bool
}

// evidence is what a run shows about the checks that it did not record.
type evidence struct {
	Run
	declared        map[string]bool // the functions in test files; nil if they are not known
	completed       map[testOn]bool // it recorded a check with Baseline, and passed
	completedWithin map[testOn]bool // it did so, or one of its subtests did
}

func (u *Update) evidenceOf(run Run) evidence {
	e := evidence{
		Run:             run,
		declared:        declaredTests(u.Dir),
		completed:       map[testOn]bool{},
		completedWithin: map[testOn]bool{},
	}
	for c := range u.recorded {
		if c.Nth == 0 || !run.Complete(c.Test) {
			continue
		}
		e.completed[testOn{c.Test, c.Simulated}] = true
		for name := c.Test; name != ""; name = parent(name) {
			e.completedWithin[testOn{name, c.Simulated}] = true
		}
	}
	return e
}

// isGone reports whether a check that the run did not record no longer exists.
func (e evidence) isGone(c Check) bool {
	if c.IsOfPackage() {
		return false
	}
	top, _, _ := strings.Cut(c.Test, "/")
	if e.declared != nil && !e.declared[top] {
		return true
	}
	if c.Nth == 0 {
		return false // the command adds this check to every test, so it lasts as long as the function
	}
	started := c.Test // it, or else the innermost test around it that the run started
	for parent(started) != "" && !e.Started(started) {
		started = parent(started)
	}
	if started == c.Test {
		return e.completed[testOn{c.Test, c.Simulated}] // the test has fewer checks now
	}
	return e.completedWithin[testOn{started, c.Simulated}] // the test around it has other subtests now
}

// parent is "" for a test that is no subtest.
func parent(test string) string { return test[:max(strings.LastIndexByte(test, '/'), 0)] }

// declaredTests returns the functions of all test files, whatever their build tags, or nil if they cannot be read.
func declaredTests(dir string) (declared map[string]bool) {
	function := regexp.MustCompile(`\bfunc\s+([\pL\pN_]+)`)
	files, _ := os.ReadDir(dir) // then nothing is known
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), "_test.go") {
			continue
		}
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil
		}
		if declared == nil {
			declared = map[string]bool{}
		}
		for _, match := range function.FindAllSubmatch(text, -1) {
			declared[string(match[1])] = true
		}
	}
	return declared
}
