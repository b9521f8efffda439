package gpumemtest_test

import (
	_ "embed"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

//go:embed testdata/heap.ptx
var heapPTX string

// onHeap runs a test in a process of its own, since what leaks from the heap never comes back.
// Its kernel allocates bytes in each thread, and frees them if tidy.
func onHeap(t *testing.T, size uintptr, test func(t *testing.T, run func(threads uint32, bytes uintptr, tidy bool))) {
	cudatest.OnlyReal(t)
	cudatest.Child(t, want{Status: "PASS", Then: cudatest.Show}, func(t *testing.T) {
		g := cudatest.Open(t)
		g.Call("cuCtxSetLimit", cuda.LimitHeap, size)
		scratch, idle, out := g.Kernel(heapPTX, "scratch"), g.Kernel(heapPTX, "idle"), g.Buffer(8)
		test(t, func(threads uint32, bytes uintptr, tidy bool) {
			g.Launch(idle, 0, 1, 1)
			g.Launch(scratch, 0, 1, threads, out, bytes, map[bool]uintptr{true: 1}[tidy])
		})
	})
}

func TestHeapLeakIsCaughtEachTimeDownToOneSmallBlock(t *testing.T) {
	t.Parallel()
	sizes := map[string]uintptr{
		"8 MiB":   8 * MiB,
		"64 MiB":  64 * MiB,
		"200 MiB": 200 * MiB,
		"1 GiB":   GiB,
		"2 GiB":   2 * GiB,
	}
	for name, size := range sizes {
		t.Run(name, func(t *testing.T) {
			onHeap(t, size, func(t *testing.T, run func(uint32, uintptr, bool)) {
				for _, bytes := range []uintptr{8, 8, 100, 1000, 1000, 5000, 20_000, 20_000, 100_000, 100_000, 8, 300} {
					passes(t, measure(t, func() { run(32, bytes, true) }, gpumemtest.DeviceHeap()))
					start := time.Now()
					r := measure(t, func() { run(1, bytes, false) }, gpumemtest.DeviceHeap())
					t.Logf("%d B leaked: %+v, from two readings in %v", bytes, r.Heaps, time.Since(start))
					fails(t, r, "of the in-kernel heap", "the heap is "+name, "can still be allocated",
						"could have done it: scratch\n", "no reclaim can get it back")
					equal(t, "Heaps has a leak", len(r.Heaps) == 1 && r.Heaps[0].Leaked > 0, true)
				}
			})
		})
	}
}

func TestBalancedKernelAlwaysPasses(t *testing.T) {
	onHeap(t, 8*MiB, func(t *testing.T, run func(uint32, uintptr, bool)) {
		for i := range uintptr(100) {
			passes(t, measure(t, func() { run(256, 8+97*i, true) }, gpumemtest.DeviceHeap()))
		}
	})
}

func TestHeapUserIsOnlyANoteWithoutTheOption(t *testing.T) {
	onHeap(t, 8*MiB, func(t *testing.T, run func(uint32, uintptr, bool)) {
		r := measure(t, func() { run(1, 8, false) })
		passes(t, r)
		notes(t, r, "scratch can use the in-kernel heap", "DeviceHeap() checks it")
		equal(t, "the number of heaps probed", len(r.Heaps), 0)
	})
}
