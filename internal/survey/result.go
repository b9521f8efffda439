package survey

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
)

// siteTotal is what one line left alive.
type siteTotal struct {
	Source sourceLine
	ledger.Amount
	Callers []sourceLine // innermost first
	Handle  string       // the kind, or "" for memory
}

// result is what the summary has of one test or, without a Test, of the rest of a package.
type result struct {
	Package, Test string
	Simulated     bool
	Measured      bool // its process had used the GPU, or a Pool
	Used          bool // and so had the test itself
	Strict        bool // its doubts fail it
	Peak          int64

	Leaks, Known, Kept []siteTotal
	Findings, Doubts   []string // Findings are those without a site
	Fixed              []string // functions that leak less than their record
	Misuses            []string // of the driver, which fail nothing
	Unproven           string   // why its repeat was spoiled, if that mattered
	Unrecorded         string   // why an update has not recorded its peak

	Overhead, Raised, Notes []string // only a package has these

	report string // what the supervisor prints for it, beyond what the test has said itself
	took   time.Duration
}

func (r *result) hasFinding() bool { return len(r.Leaks)+len(r.Findings) > 0 }

func (r *result) fails() bool { return r.hasFinding() || r.Strict }

// add adds what another check or run of the same test has found.
func (r *result) add(other result) {
	r.Simulated = r.Simulated || other.Simulated
	r.Measured = r.Measured || other.Measured
	r.Used = r.Used || other.Used
	r.Leaks = slices.Concat(r.Leaks, other.Leaks)
	r.Known = slices.Concat(r.Known, other.Known)
	r.Findings = appendNew(r.Findings, other.Findings...)
	r.Doubts = appendNew(r.Doubts, other.Doubts...)
	r.Fixed = appendNew(r.Fixed, other.Fixed...)
	r.Misuses = appendNew(r.Misuses, other.Misuses...)
}

// addError adds a doubt or a finding.
func (r *result) addError(err error) {
	if errors.Is(err, doubt.ErrUnavailable) {
		r.Doubts = appendNew(r.Doubts, strings.TrimPrefix(err.Error(), doubt.ErrUnavailable.Error()+": "))
	} else {
		r.Findings = appendNew(r.Findings, err.Error())
	}
}

// appendNew appends those that the list lacks.
func appendNew[T comparable](list []T, more ...T) []T {
	for _, each := range more {
		if !slices.Contains(list, each) {
			list = append(list, each)
		}
	}
	return list
}

// The command's exit statuses.
const (
	clean = iota
	findings
	misuse
	nothingMeasured
	interrupted = 130
)

// statusOf does not rely on failed alone, since a TestMain may drop the status.
func statusOf(results []result, failed bool) int {
	switch {
	case failed, slices.ContainsFunc(results, func(r result) bool { return r.fails() }):
		return findings
	case slices.ContainsFunc(results, func(r result) bool { return r.Measured && len(r.Doubts) == 0 }):
		return clean
	}
	return nothingMeasured
}

// makeFolder makes a temporary one in parent, or with "" in the usual place.
func makeFolder(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "gpumem")
	if err != nil {
		return "", fmt.Errorf("%w; set TMPDIR to a folder that can be written", err)
	}
	return filepath.Abs(dir)
}

// resultFolder has a file of results for each package.
type resultFolder string

func (f resultFolder) put(results []result) error {
	file, err := os.CreateTemp(string(f), "*.json")
	if err == nil {
		err = errors.Join(json.NewEncoder(file).Encode(results), file.Close())
	}
	if err != nil {
		return fmt.Errorf("the summary will lack this package: %w; make the temporary folder writable", err)
	}
	return nil
}

func (f resultFolder) all() (all []result, err error) {
	files, err := os.ReadDir(string(f))
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".json" {
			continue
		}
		var results []result
		text, readErr := os.ReadFile(filepath.Join(string(f), file.Name()))
		err = errors.Join(err, readErr, json.Unmarshal(text, &results))
		all = append(all, results...)
	}
	return all, err
}
