package render

import (
	"cmp"
	"fmt"

	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
)

// circumstance says which run of FailEachAlloc a message is about.
func circumstance(in *outcome.Injection) string {
	if in.Site == nil {
		return "with no allocation failing"
	}
	return fmt.Sprintf("when allocation %d of %d (%s at %s) failed", in.Nth, in.Of, in.Site.API, Where(in.Site))
}

// Panicked is the failure of a run of FailEachAlloc that panicked at a site.
func Panicked(o *outcome.Outcome, value string, site *stack.Site) string {
	return fmt.Sprintf("gpumem: %s, the block panicked%s: %s (at %s)\n  Check that error, and return it.",
		circumstance(o.Injection), SimulatedMark(o.Simulated), cmp.Or(value, "no message"), Where(site))
}

// EndedTest is the log of a run of FailEachAlloc that never returned.
func EndedTest(in *outcome.Injection) string {
	return fmt.Sprintf("gpumem: the block ended the test %s; let it return on such errors", circumstance(in))
}

// FailedEach is the log of a FailEachAlloc that passed.
func FailedEach(count int, simulated bool) string {
	return fmt.Sprintf("gpumem: failed each of %s in turn, and no run broke a limit%s",
		Count(count, "allocation"), SimulatedMark(simulated))
}

// TooManyToFail refuses a block for FailEachAlloc.
func TooManyToFail(count, most int) error {
	return fmt.Errorf("the block makes %d allocations, and FailEachAlloc takes at most %d; "+
		"test a smaller part of it", count, most)
}

// CouldFillDevice stops a FailEachAlloc.
func CouldFillDevice(nth, count int, leaked int64) error {
	return fmt.Errorf("stopped before allocation %d of %d, since the runs so far leaked %s "+
		"and more could fill the device; fix those leaks first", nth, count, Bytes(leaked))
}

// InRun is a note on one run of FailEachAlloc.
func InRun(in *outcome.Injection, note string) string {
	return "gpumem: " + circumstance(in) + ", " + note
}
