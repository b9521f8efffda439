package gpumemtest_test

import (
	"flag"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

var checks = flag.Int("checks", 300, "how many clean checks, and how many leaking ones, the stress test makes")

func TestStressGivesNoWrongVerdict(t *testing.T) {
	hold := cudatest.Neighbour(t)
	g := cudatest.Open(t)
	g.Buffer(1)
	var next, right, churns atomic.Int64
	var checkers, churner sync.WaitGroup
	churner.Go(func() {
		for next.Load() < int64(2**checks) {
			hold(uintptr(churns.Add(1)%4) * 512 * MiB)
		}
	})
	for range 16 {
		stream := g.Stream()
		checkers.Go(func() {
			for n := next.Add(1); n <= int64(2**checks); n = next.Add(1) {
				size, leaks := uintptr(n%5000+1), n%2
				var kept uintptr
				r, err := gpumemtest.Measure(func() {
					onGoroutine(func() { g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", size, stream), stream) })
					kept = g.Alloc(size)
					if leaks == 0 {
						g.Free(kept)
						kept = 0
					}
				}, gpumemtest.Grace(0), gpumemtest.MaxAllocs(2), gpumemtest.MaxPeak(gpumemtest.Bytes(size)))
				g.Free(kept)
				wantLeaked := gpumemtest.Bytes(leaks * int64(size))
				if err != nil || r.Leaked != wantLeaked || (r.Err() != nil) != (leaks == 1) || r.Allocs != 2 {
					t.Errorf("check %d: %v, %+v", n, err, r)
				} else {
					right.Add(1)
				}
			}
		})
	}
	checkers.Wait()
	churner.Wait()
	t.Logf("%d right verdicts while another process reallocated %d times", right.Load(), churns.Load())
	equal(t, "the number of right verdicts", right.Load(), int64(2**checks))
}

func TestKnownCallSiteAllocatesNoGoMemory(t *testing.T) {
	g := cudatest.Open(t)
	stream, buffer, kernel := g.Stream(), g.Buffer(8), g.Kernel(cudatest.Kernels, "nothing")
	host := cudatest.Ref(g, new(uint64))
	events := func() {
		g.Free(g.Alloc(4 * KiB))
		g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 4*KiB, stream), stream)
		g.Call("cuMemcpy", buffer, host, 8)
		g.Call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream)
	}
	gpumemtest.Run(t, func() {
		equal(t, "Go allocations a round", testing.AllocsPerRun(10, events), 0)
	})
}

func TestMemoryDoesNotFollowEvents(t *testing.T) {
	g := cudatest.Open(t)
	g.Buffer(1)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	gpumemtest.Run(t, func() {
		before := heap()
		for range 50_000 {
			g.Free(g.Alloc(1))
		}
		if grown := heap() - before; grown > 100_000 {
			t.Errorf("the heap grew by %d B", grown)
		}
	})
}
