package gpumemtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/measure"
)

// Reclaim waits for the device, runs ReclaimWith hooks, finalizers and cleanups, and trims
// the driver's pools. It logs what each step gave back to the driver, and returns the sum.
// Checks reclaim by themselves; this is for snapshots, and for making room.
func Reclaim(t testing.TB, opts ...Option) Bytes {
	t.Helper()
	reclaimed, err := measure.ReclaimAll(planFor(t, inReclaim, opts).Hooks)
	if err != nil {
		device.Stop(t, err)
		return 0
	}
	var total Bytes
	var lines []string
	for _, step := range reclaimed.Steps {
		total += Bytes(step.Bytes)
		lines = append(lines, fmt.Sprintf("%s: %v", step.Name, Bytes(step.Bytes)))
	}
	t.Logf("gpumem: reclaimed %v\n  %s", total, strings.Join(append(lines, reclaimed.Notes...), "\n  "))
	return total
}
