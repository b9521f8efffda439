package survey

import (
	"errors"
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
	Used          bool // and so had the test itself, or a worker while it ran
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

func (r *result) addReport(text string) { r.report = strings.TrimPrefix(r.report+"\n"+text, "\n") }

func (r *result) failWith(finding string) {
	r.Findings = append(r.Findings, finding)
	r.addReport("gpumem: " + finding)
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
