package gpumemtest

import (
	"testing"

	"github.com/gpumem/gpumem/internal/check"
)

// Benchmark runs f in b.Loop, and reports the device memory that it allocates as gpu-B/op,
// gpu-allocs/op and gpu-peak-B. Set-up before the call is not counted. It asserts nothing.
func Benchmark(b *testing.B, f func()) {
	b.Helper()
	if f == nil {
		check.Stop(b, check.ErrNoBlock)
	}
	plan := planFor(b, inRun, nil)
	plan.OnlyCounts = true
	r := runFor(b, plan, func() {
		for b.Loop() {
			f()
		}
	})
	b.ReportMetric(float64(r.Allocated)/float64(b.N), "gpu-B/op")
	b.ReportMetric(float64(r.Allocs)/float64(b.N), "gpu-allocs/op")
	b.ReportMetric(float64(r.Peak), "gpu-peak-B")
}
