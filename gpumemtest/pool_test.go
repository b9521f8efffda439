package gpumemtest_test

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// arena hands out blocks of 1 MiB. When it runs out it takes some slabs of four blocks each.
type arena struct {
	*gpumemtest.Pool
	g     *cudatest.GPU
	idle  []uintptr
	slabs int
}

func newArena(g *cudatest.GPU) *arena {
	return &arena{Pool: gpumemtest.NewPool("arena"), g: g, slabs: 2}
}

func (a *arena) get(bytes int64) (block uintptr) {
	for refill := len(a.idle) == 0; refill && len(a.idle) < 4*a.slabs; {
		slab := a.g.Buffer(4 * MiB)
		a.idle = append(a.idle, slab, slab+MiB, slab+2*MiB, slab+3*MiB)
	}
	block, a.idle = a.idle[0], a.idle[1:]
	a.Alloc(block, bytes)
	return block
}

func (a *arena) put(block uintptr) {
	a.Free(block)
	a.idle = append([]uintptr{block}, a.idle...)
}

func TestColdPoolAndWarmPoolGiveTheSameReport(t *testing.T) {
	g := cudatest.Open(t)
	a := newArena(g)
	var reports []gpumemtest.Report
	for range 2 {
		line := nextLine()
		block := func() { g.Free(g.Alloc(5000)); a.put(a.get(3000)); a.get(100) }
		r := measure(t, block, gpumemtest.MaxPeak(4999))
		fails(t, r, "leaked 100 B in 1 allocation", "arena", line, "held 5000 B at the peak")
		equal(t, "Allocs", r.Allocs, 3)
		if len(reports) == 0 {
			notes(t, r, "a pool took 8 MiB in 2 allocations for its slabs")
		}
		r.Notes, r.Failure = nil, ""
		reports = append(reports, r)
	}
	equal(t, "the difference", cmp.Diff(reports[0], reports[1]), "")
	fresh := newArena(g)
	passes(t, measure(t, func() { fresh.put(fresh.get(10)) }, gpumemtest.MaxPeak(10), gpumemtest.MaxAllocs(1)))
}

func TestSlabOfVirtualMemoryIsANote(t *testing.T) {
	g, pool := cudatest.Open(t), gpumemtest.NewPool("pool")
	where := placement(g, 0)
	r := measure(t, func() {
		base := g.Make("cuMemAddressReserve", 4*MiB, 0, 0, 0)
		g.Call("cuMemMap", base, 2*MiB, 0, g.Make("cuMemCreate", 2*MiB, where, 0), 0)
		pool.Alloc(base+8, 8)
		pool.Free(base + 8)
	})
	passes(t, r)
	equal(t, "Peak", r.Peak, 8)
}

func TestSlabThatWasCountedLongAgoIsADoubt(t *testing.T) {
	g, pool := cudatest.OnlySimulated(t), gpumemtest.NewPool("pool")
	for pairs, doubted := range map[int]bool{1000: false, 40_000: true} {
		recurse(pairs%7, func() {
			_, err := gpumemtest.Measure(func() {
				slab := g.Buffer(MiB)
				for range pairs {
					g.Free(g.Alloc(1))
				}
				pool.Alloc(slab, 1)
				pool.Free(slab)
			}, gpumemtest.MaxPeak(1))
			equal(t, "whether there is a doubt", err != nil, doubted)
		})
	}
}

func TestPoolBlocksAreInSnapshotsAndTheirSlabsAreNot(t *testing.T) {
	a := newArena(cudatest.Open(t))
	before := gpumemtest.TakeSnapshot(t)
	block := a.get(7)
	cudatest.Contains(t, gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "+ 7 B", "arena")
	a.put(block)
	equal(t, "the diff", gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "")
}

func TestMisusedPoolIsAFinding(t *testing.T) {
	cudatest.Open(t)
	pool := gpumemtest.NewPool("pool")
	line := nextLine()
	twice := func() { pool.Alloc(16, 1); pool.Free(16); pool.Free(16) }
	fails(t, measure(t, twice), "pool was given back 0x10", line)
	fails(t, measure(t, func() { pool.Alloc(16, -1) }), "handed out -1 bytes")
	passes(t, measure(t, func() { pool.Free(0); pool.Alloc(16, 1); pool.Alloc(16, 1); pool.Free(16); pool.Free(16) }))
	passes(t, measure(t, func() { (*gpumemtest.Pool)(nil).Free(1) }))
}

func TestPoolAllocatesNoGoMemory(t *testing.T) {
	a := newArena(cudatest.Open(t))
	block := a.get(1)
	gpumemtest.Run(t, func() {
		pair := func() { a.Alloc(block+8, 1); a.Free(block + 8) }
		equal(t, "Go allocations a pair", testing.AllocsPerRun(100, pair), 0)
	})
}

func TestPoolWithoutCUPTIOrADevice(t *testing.T) {
	t.Parallel()
	t.Run("no CUPTI", func(t *testing.T) {
		cudatest.Child(t, want{Env: withoutCUPTI, Status: "PASS"}, func(t *testing.T) {
			g := cudatest.Open(t)
			a := newArena(g)
			_, err := gpumemtest.Measure(func() { a.put(a.get(10)) })
			couldNotMeasure(t, err, "a pool's new slabs")
			for _, a := range []*arena{newArena(g), newArena(g)} {
				a.slabs = 1
				passes(t, measure(t, func() { a.put(a.get(10)) }))
				fails(t, measure(t, func() { a.get(10) }), "leaked 10 B", "pool_test.go")
			}
			a = newArena(g)
			a.slabs = 1
			fails(t, measure(t, func() { a.put(a.get(10)); g.Buffer(64 * MiB) }), "grew by 64 MiB")
			r, _ := gpumemtest.Measure(func() { a.put(a.get(10)) }, gpumemtest.MaxPeak(9))
			fails(t, r, "held 10 B")
			_, err = gpumemtest.Measure(func() { a.put(a.get(10)) }, gpumemtest.MaxPeak(10))
			couldNotMeasure(t, err, "MaxPeak")
		})
	})
	t.Run("no device", func(t *testing.T) {
		w := want{Env: []string{"CUDA_VISIBLE_DEVICES=", "GPUMEM_DEVICE="}, Status: "SKIP", Says: []string{"no GPU"}}
		cudatest.Child(t, w, func(t *testing.T) {
			pool := gpumemtest.NewPool("pool")
			pool.Alloc(16, 1)
			pool.Free(32)
			gpumemtest.Check(t)
		})
	})
}

func TestWhatRanBeforeChangesNoVerdict(t *testing.T) {
	g := cudatest.Open(t)
	var idle uintptr
	use := func() {
		if idle == 0 {
			idle = g.Alloc(MiB)
		}
	}
	for warmup := range 2 {
		use()
		freeIdle := gpumemtest.ReclaimWith(func() { g.Free(idle); idle = 0 })
		fails(t, measure(t, use, gpumemtest.Warmup(warmup), gpumemtest.MaxPeak(1), freeIdle), "held 1 MiB")
	}

	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	var alive atomic.Int64
	runtime.AddCleanup(new(*int), func(int) { alive.Add(-4) }, int(alive.Add(4)))
	fails(t, measure(t, func() { alive.Add(1) }, gpumemtest.Counter("tensors", alive.Load)), "from 0 to 1")

	var later *arena
	passes(t, measure(t, func() { later = newArena(g) }, gpumemtest.ReclaimWith(func() { later.idle = nil })))
}
