package gpumemtest

import (
	"testing"

	"github.com/gpumem/gpumem/internal/check"
)

// FailEachAlloc tests f's out-of-memory paths. It runs f once to count its allocations of
// device and pinned memory, whichever library makes them, then once for each with that one
// failing, and checks every run as Run would. A panic in f fails the test, and the other
// runs go on. Other tests' allocations never fail. A tensor from the pool of libtorch or XLA
// cannot be made to, so a block that takes one cannot be measured. If the process
// dies of a failure, as it does in ggml's pool, its last output names that allocation.
//
// An allocation is known by its line and size, so their order may vary. f must make the same
// ones in each run, at most 1,000, and must not fail the test for
// the errors that it gets. Warmup's runs come once, before the count.
func FailEachAlloc(t testing.TB, f func(), opts ...Option) {
	t.Helper()
	defer check.KeepThread()()
	check.FailEachAlloc(t, planFor(t, inFailEachAlloc, opts), f)
}
