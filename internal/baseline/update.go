package baseline

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// Update is one process's recording.
type Update struct {
	*Store
	mu   sync.Mutex
	seen File
}

// Record replaces a check's figures. One that runs again in this process keeps the highest of each.
func (u *Update) Record(c Check, now Figures) error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.seen == nil {
		u.seen = File{}
	}
	highest := Figures{}
	maps.Copy(highest, u.seen[c])
	for k, value := range now {
		highest[k] = max(highest[k], value)
	}
	u.seen[c] = highest
	return u.Change(func(f File) { f[c] = highest })
}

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
	declared := declaredTests(u.Dir)
	recorded, beneath := map[Check]bool{}, map[Check]bool{}
	for c := range u.seen {
		if c.Nth > 0 && run.Complete(c.Test) {
			recorded[Check{c.Test, 0, c.Simulated}] = true
			for name := c.Test; name != ""; name = parent(name) {
				beneath[Check{name, 0, c.Simulated}] = true
			}
		}
	}
	return u.Change(func(f File) {
		maps.DeleteFunc(f, func(c Check, _ Figures) bool {
			if top, _, _ := strings.Cut(c.Test, "/"); declared != nil && !declared[top] {
				return u.seen[c] == nil
			}
			if u.seen[c] != nil || c.Nth == 0 {
				return false
			}
			name := c.Test
			for parent(name) != "" && !run.Started(name) {
				name = parent(name)
			}
			if name == c.Test {
				return recorded[Check{name, 0, c.Simulated}]
			}
			return beneath[Check{name, 0, c.Simulated}]
		})
	})
}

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
