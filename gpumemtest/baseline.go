package gpumemtest

import (
	"errors"

	"github.com/gpumem/gpumem/internal/check"
)

// Baseline holds a check to the allocations, bytes, peak, copies and known leaks that are recorded for it in the
// package's testdata/gpumem.baseline. GPUMEM_UPDATE=1 records them. Growth fails, and so does a missing record.
func Baseline() Option {
	return option{"Baseline", inRun | inCheck, nil, func(p *check.Plan) { p.Baseline = true }}
}

var errBaselineNeedsTest = errors.New(
	"Measure does not take the option Baseline, whose records go by a test's name; use Run")
