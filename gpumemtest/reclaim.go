package gpumemtest

import (
	"testing"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/render"
)

// Reclaim waits for the device, runs ReclaimWith hooks, finalizers and cleanups, and trims
// the driver's pools. It logs what each step gave back to the driver, and returns the sum.
// Checks reclaim by themselves; this is for snapshots, and for making room.
func Reclaim(t testing.TB, opts ...Option) Bytes {
	t.Helper()
	reclaimed, err := check.ReclaimAll(planFor(t, inReclaim, opts).Hooks)
	if err != nil {
		check.Stop(t, err)
		return 0
	}
	var total Bytes
	for _, bytes := range reclaimed.Bytes {
		total += Bytes(bytes)
	}
	t.Log(render.Reclaimed(reclaimed, int64(total)))
	return total
}
