//go:build linux && cgo

package gpumemtest_test

import (
	"sync"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestLeakOnThePathOfARefusalFails(t *testing.T) {
	g := cudatest.Open(t)
	fails(t, measure(t, buffers(g, 3, 3*MiB, forget), eightFree), "leaked 6 MiB", "refused 3 MiB")
}

func TestLeakThatFillsAHeadroomIsNoCache(t *testing.T) {
	g := cudatest.Open(t)
	take := func(bytes uintptr) (address uintptr) {
		address, _ = g.Try("cuMemAlloc_v2", cuda.Out, bytes)
		return address
	}
	keep := func(bytes uintptr) (address uintptr) {
		address = take(bytes)
		t.Cleanup(func() { g.Free(address) })
		return address
	}
	pool := gpumemtest.NewPool("growing")
	grow := func() {
		if slab := keep(3 * MiB); slab != 0 {
			pool.Alloc(slab, 1)
			pool.Free(slab)
		}
	}
	arena := gpumemtest.NewPool("arena")
	leakBlock := func() { // too small by itself to explain the refusal of the next slab
		if slab := keep(8 * MiB); slab != 0 {
			arena.Alloc(slab, MiB)
			t.Cleanup(func() { arena.Free(slab) })
		}
	}
	onCPU := false
	rememberRefusal := func() { onCPU = onCPU || keep(5*MiB) == 0 }
	halveUntilDone := func() { // only the path that takes all at once leaks
		const all = 6 * MiB
		for left, chunk := uintptr(all), uintptr(all); left > 0; {
			address := take(chunk)
			switch {
			case address == 0:
				chunk /= 2
				continue
			case chunk == all:
				t.Cleanup(func() { g.Free(address) })
			default:
				g.Free(address)
			}
			left -= chunk
		}
	}
	warm := options{gpumemtest.Warmup(2), gpumemtest.Runs(3)}
	for name, c := range map[string]struct {
		block func()
		opts  options
	}{
		"a steady leak":           {func() { keep(5 * MiB) }, warm},
		"a leak on an error path": {buffers(g, 2, 5*MiB, forget), warm},
		"a leak that starves another line": {func() {
			if scratch := take(5 * MiB); scratch != 0 {
				keep(2 * MiB)
				g.Free(scratch)
			}
		}, warm},
		"a pool that grows":                {grow, options{gpumemtest.Runs(10)}},
		"a pool that grows in the warm-up": {grow, warm},
		"a pool that grows beside scratch": {func() { grow(); fits(g, 3*MiB) }, options{gpumemtest.Runs(10)}},
		"a pool that starves the line before it": {func() {
			if fits(g, 6*MiB) {
				grow()
			}
		}, warm},
		"a leak that is mostly pinned": {func() {
			if keep(5*MiB) != 0 {
				pinned := g.Make("cuMemAllocHost_v2", 4*MiB)
				t.Cleanup(func() { g.Call("cuMemFreeHost", pinned) })
			}
		}, append(warm, gpumemtest.MaxLeak(6*MiB))},
		"blocks that leak in a pool":    {leakBlock, warm},
		"the same, as MaxLeak permits":  {leakBlock, options{gpumemtest.Runs(10), gpumemtest.MaxLeak(2 * MiB)}},
		"code that remembers a refusal": {rememberRefusal, warm},
		"code that retries with less":   {halveUntilDone, warm},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := gpumemtest.Measure(c.block, append(c.opts, eightFree)...)
			couldNotMeasure(t, err, "may be a leak that stopped only because Headroom had no room")
		})
	}
	measure(t, func() {
		_, err := gpumemtest.Measure(func() { keep(5 * MiB) }, warm...)
		couldNotMeasure(t, err, "may be a leak that stopped")
	}, eightFree)
}

func TestLeakInALibrarysPoolThatFillsAHeadroomIsNoCache(t *testing.T) {
	children(t, map[string]scenario{"XLA": {want{Status: "PASS"}, func(t *testing.T, g *cudatest.GPU) {
		p := xla.load(t, g)
		_, err := gpumemtest.Measure(func() { p.take(5 * MiB) }, eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(1))
		couldNotMeasure(t, err, "may be a leak that stopped")
	}}})
}

func TestLeakFromASlabThatAnotherLineTookIsNoCache(t *testing.T) {
	children(t, map[string]scenario{"libtorch": {want{Status: "PASS"}, func(t *testing.T, g *cudatest.GPU) {
		p := torch.load(t, g)
		_, err := gpumemtest.Measure(func() {
			scratch := p.take(3 * MiB)
			p.take(3 * MiB)
			p.give(scratch)
		}, eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(5))
		couldNotMeasure(t, err, "may be a leak that stopped")
	}}})
}

func TestPoolThatGrowsOnALibrarysTensorsIsNoCache(t *testing.T) {
	children(t, map[string]scenario{"libtorch": {want{Status: "PASS"}, func(t *testing.T, g *cudatest.GPU) {
		p, pool := torch.load(t, g), gpumemtest.NewPool("on top")
		_, err := gpumemtest.Measure(func() {
			if slab := p.take(3 * MiB); slab != 0 {
				pool.Alloc(slab, 1)
				pool.Free(slab)
			}
		}, eightFree, gpumemtest.Runs(10))
		couldNotMeasure(t, err, "may be a leak that stopped")
	}}})
}

func TestPoolThatFillsAnothersHeadroomIsNotCalledLeakFree(t *testing.T) {
	g := cudatest.Open(t)
	pool := gpumemtest.NewPool("full")
	grow := func() {
		if slab, err := g.Try("cuMemAlloc_v2", cuda.Out, 5*MiB); err == nil {
			t.Cleanup(func() { g.Free(slab) })
			pool.Alloc(slab, 1)
			pool.Free(slab)
		}
	}
	measure(t, func() {
		r := measure(t, grow, gpumemtest.Runs(3))
		notes(t, r, "the runs cannot show that it has stopped growing")
		omits(t, r, "not a leak")
	}, eightFree)
}

func TestCodeThatAsksHowMuchIsFreeIsNotCalledLeakFree(t *testing.T) {
	warm := options{gpumemtest.Warmup(2), gpumemtest.Runs(3)}
	for name, c := range map[string]struct {
		needs, takes gpumemtest.Bytes
		nested       bool
		kept         string
	}{
		"until nothing fits":        {5 * MiB, 5 * MiB, false, "5 MiB"},
		"with a margin":             {6 * MiB, 2 * MiB, false, "4 MiB"},
		"inside another's headroom": {6 * MiB, 2 * MiB, true, "4 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			g := cudatest.Open(t)
			leak := func() {
				if free, _ := card(g); free >= c.needs {
					g.Buffer(uintptr(c.takes))
				}
			}
			var r gpumemtest.Report
			if c.nested {
				measure(t, func() { r = measure(t, leak, warm...) }, eightFree)
			} else {
				r = measure(t, leak, append(warm, eightFree)...)
			}
			notes(t, r, "warm-up kept "+c.kept, "the runs cannot show that it has stopped growing")
			omits(t, r, "not a leak")
		})
	}
}

func TestLeakThatMayHaveHeldBackIsNotCalledLeakFree(t *testing.T) {
	warm := options{gpumemtest.Warmup(2), gpumemtest.Runs(3), eightFree}
	for name, check := range map[string]func(*testing.T, *cudatest.GPU) gpumemtest.Report{
		"it gives up after its first call": func(t *testing.T, g *cudatest.GPU) gpumemtest.Report {
			onCPU := false
			return measure(t, func() {
				if !onCPU {
					g.Buffer(KiB)
					onCPU = !fits(g, 8*MiB)
				}
			}, warm...)
		},
		"its next step would never have fitted": func(t *testing.T, g *cudatest.GPU) gpumemtest.Report {
			size := uintptr(MiB)
			return measure(t, func() {
				if fits(g, size) {
					g.Buffer(size)
					size *= 20
				}
			}, warm...)
		},
		"it stops within MaxLeak": func(t *testing.T, g *cudatest.GPU) gpumemtest.Report {
			return measure(t, func() {
				if free, _ := card(g); free >= 5*MiB {
					g.Buffer(5 * MiB)
				}
			}, gpumemtest.Runs(10), gpumemtest.MaxLeak(6*MiB), eightFree)
		},
		"it goes by what an outer check was told": func(t *testing.T, g *cudatest.GPU) (r gpumemtest.Report) {
			measure(t, func() {
				free, _ := card(g)
				r = measure(t, func() {
					if free >= 5*MiB {
						g.Buffer(5 * MiB)
						free -= 5 * MiB
					}
				}, gpumemtest.Warmup(2), gpumemtest.Runs(3))
			}, eightFree)
			return r
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := check(t, cudatest.Open(t))
			notes(t, r, "the runs cannot show that it has stopped growing")
			omits(t, r, "not a leak")
		})
	}
}

// growingBatch asks for 3 MiB more in each call, so its last runs are refused whatever else is held.
func growingBatch(g *cudatest.GPU, first func()) func() {
	first, batch := sync.OnceFunc(first), uintptr(0)
	return func() {
		first()
		batch += 3 * MiB
		fits(g, batch)
	}
}

func TestMemoryThatTakesNoRoomExplainsNoRefusal(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	second := g.In(g.NewContext(1))
	for name, cache := range map[string]func(){
		"on another device": func() { second.Buffer(2 * MiB) },
		"managed": func() {
			address := g.Make("cuMemAllocManaged", 16*MiB, 1)
			t.Cleanup(func() { g.Free(address) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := measure(t, growingBatch(g, cache), eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(3))
			passes(t, r)
			notes(t, r, "refused 9 MiB")
		})
	}
}

func TestOnlyNewSlabsOfLiveBlocksExplainARefusal(t *testing.T) {
	g := cudatest.Open(t)
	pool := gpumemtest.NewPool("weights")
	cut := func(slab uintptr, size int64) {
		pool.Alloc(slab, size)
		t.Cleanup(func() { pool.Free(slab) })
	}
	opts := options{eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(3)}

	older := g.Buffer(16 * MiB)
	passes(t, measure(t, growingBatch(g, func() { cut(older, KiB) }), opts...))

	// 3 MiB are missing, and the block and its slab are the same 2 MiB.
	passes(t, measure(t, growingBatch(g, func() { cut(g.Buffer(2*MiB), 2*MiB) }), opts...))
}

func TestCacheBesideRefusalsIsNoLeak(t *testing.T) {
	g := cudatest.Open(t)
	fill := sync.OnceFunc(func() { g.Buffer(4 * MiB) })
	untilRefused := buffers(g, 100, MiB, func(held []uintptr) {
		for _, address := range held {
			g.Free(address)
		}
	})
	passes(t, measure(t, func() { fill(); untilRefused() }, eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(3)))

	growing := growingBatch(g, func() { g.Buffer(KiB) })
	r := measure(t, growing, eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(3))
	passes(t, r)
	notes(t, r, "refused 9 MiB", "the runs cannot show that it has stopped growing")

	ample := measure(t, sync.OnceFunc(func() { g.Buffer(KiB) }), eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(3))
	notes(t, ample, "not a leak")

	// A pool that filled the room in its first call reuses those slabs.
	pool := gpumemtest.NewPool("full")
	r = measure(t, func() {
		for {
			slab, err := g.Try("cuMemAlloc_v2", cuda.Out, 3*MiB)
			if err != nil {
				return
			}
			t.Cleanup(func() { g.Free(slab) })
			pool.Alloc(slab, 1)
			pool.Free(slab)
		}
	}, eightFree, gpumemtest.Runs(3))
	passes(t, r)
	notes(t, r, "the runs cannot show that it has stopped growing")
}
