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

	r := measure(t, func() {
		if free, _ := card(g); free >= 5*MiB {
			keep(5 * MiB)
		}
	}, append(warm, eightFree)...)
	notes(t, r, "warm-up kept 5 MiB", "the runs cannot show that it has stopped growing")
	omits(t, r, "not a leak")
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

	fillLittle, batch := sync.OnceFunc(func() { g.Buffer(KiB) }), uintptr(0)
	growing := func() { fillLittle(); batch += 3 * MiB; fits(g, batch) }
	r := measure(t, growing, eightFree, gpumemtest.Warmup(1), gpumemtest.Runs(3))
	notes(t, r, "refused 9 MiB", "not a leak")

	// A pool that filled the room in its first call reuses those slabs.
	pool := gpumemtest.NewPool("full")
	passes(t, measure(t, func() {
		for {
			slab, err := g.Try("cuMemAlloc_v2", cuda.Out, 3*MiB)
			if err != nil {
				return
			}
			t.Cleanup(func() { g.Free(slab) })
			pool.Alloc(slab, 1)
			pool.Free(slab)
		}
	}, eightFree, gpumemtest.Runs(3)))
}
