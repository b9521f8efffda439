// Package survey is all of go tool gpumem test, which checks tests that do not mention gpumem.
//
// It has two halves. In the command (command.go), it parses the flags of go test, builds the packages
// with an overlay that adds a call to each test (overlay.go), runs them, and prints a summary. In the test binary
// (binary.go), that call opens a check, and a test that seems to leak is run a second time (rerun.go).
// Each test's Result reaches the command through a file.
package survey

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Variable names the folder for results. Without it a test binary prints its own summary.
const Variable = "GPUMEM_RESULTS"

// Child is the Variable's value in a process that a test started, whose output is that test's business.
const Child = "off"

// Site is what one line left alive.
type Site struct {
	Function, File string
	Line           int
	Handle         string // the kind, or "" for memory
	Count          int
	Bytes          int64
}

// Result is the verdict on one test.
type Result struct {
	Package, Test        string
	Measured, Simulated  bool // Measured means that its process had used the GPU, or a Pool
	Peak                 int64
	Leaks, Known, Caches []Site
	Fixed                []string // functions that leak less than their record
	Findings, Doubts     []string // Findings are those without a site
	Repeat               Repeat
	Rerunning            bool // if this is the last word, the second run ended the process
}

// Repeat is why a second run of a test told nothing.
type Repeat uint8

// The zero value is for a second run that told something, or for none.
const (
	Failed Repeat = iota + 1
	Skipped
	Panicked
	Hung
	Crashed
	Unmeasured
	Impossible
)

// Folder holds the latest result of each test.
type Folder string

func (f Folder) path(r *Result) string {
	return filepath.Join(string(f), fmt.Sprintf("%x.json", sha256.Sum256([]byte(r.Package+" "+r.Test))))
}

// Put stores a result.
func (f Folder) Put(r *Result) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.path(r)+".new", text, 0o666); err != nil {
		return err
	}
	return os.Rename(f.path(r)+".new", f.path(r))
}

// Get returns what is stored for the same test as r's.
func (f Folder) Get(r *Result) (Result, error) { return read(f.path(r)) }

func read(path string) (r Result, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	err = json.Unmarshal(text, &r)
	return r, err
}

// All returns every result.
func (f Folder) All() (all []Result, err error) {
	files, err := os.ReadDir(string(f))
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".json" {
			r, readErr := read(filepath.Join(string(f), file.Name()))
			all, err = append(all, r), errors.Join(err, readErr)
		}
	}
	return all, err
}

// Failed reports whether the test has a finding.
func (r *Result) Failed() bool { return len(r.Leaks)+len(r.Findings) > 0 }
