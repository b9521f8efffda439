//go:build linux && cgo

package gpumemtest_test

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestSecondFreeIsANoteWithBothLines(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	for _, free := range []string{"cuMemFree_v2", "cuMemFreeAsync"} {
		var first, second string
		r := measure(t, func() {
			address := g.Make("cuMemAllocAsync", 8, stream)
			first = nextLine()
			g.Call(free, address, stream)
			g.Call("cuCtxSynchronize")
			for range 2 {
				second = nextLine()
				_, _ = g.Try("cuMemFree_v2", address)
			}
		})
		passes(t, r)
		notes(t, r, "cuMemFree at "+second+" failed with CUDA_ERROR_INVALID_VALUE, 2 times",
			"it is a second free, and the first was at "+first)
	}
	omits(t, measure(t, func() { g.Free(g.Alloc(8)); g.Free(0) }), "failed")
}

func TestEveryRefusedFreeIsANote(t *testing.T) {
	g := cudatest.OnlySimulated(t) // a real driver may crash on a bad handle
	for _, free := range []string{
		"cuMemFree_v2", "cuMemFreeAsync", "cuMemFreeHost", "cuMemHostUnregister", "cuArrayDestroy", "cuMemRelease",
		"cuMemUnmap", "cuStreamDestroy_v2", "cuEventDestroy_v2", "cuModuleUnload",
	} {
		r := measure(t, func() { _, _ = g.Try(free, 0x1234, 0) })
		passes(t, r)
		notes(t, r, strings.TrimSuffix(free, "_v2")+" at misuse_test.go:")
		omits(t, r, "second free")
	}
	notes(t, measure(t, func() {
		block := g.Make("cuMemCreate", 2*MiB, placement(g, 0), 0)
		g.Call("cuMemRelease", block)
		_, _ = g.Try("cuMemRelease", block)
	}), "second free")

	// The address is live again, and the free fails for its bad stream.
	g.Free(g.Alloc(MiB))
	omits(t, measure(t, func() {
		address := g.Alloc(MiB)
		_, _ = g.Try("cuMemFreeAsync", address, 0x1234)
		g.Free(address)
	}), "second free")
}

func TestRefusedFreeGoesToItsOwnCheckOnce(t *testing.T) {
	g := cudatest.Open(t)
	badFree := func() { _, _ = g.Try("cuMemFree_v2", 0x1234) }
	closeOther := openElsewhere(func() {})
	notes(t, measure(t, func() { measure(t, badFree) }), "failed with")
	omits(t, measure(t, func() { gpumemtest.Run(t, badFree) }), "failed with")
	omits(t, closeOther().Report, "failed with")

	do, closeOther := worker(t), openElsewhere(func() {})
	notes(t, measure(t, func() { do(badFree) }), "failed with") // it may be either's
	notes(t, closeOther().Report, "failed with")

	leak := measure(t, func() { _, _ = g.Try("cuMemFree_v2", g.Buffer(KiB)+1) })
	equal(t, "how often a leak's report says it", strings.Count(leak.Failure, "failed with"), 1)
}

func TestContextThatTakesOlderMemoryWithItIsANote(t *testing.T) {
	g := cudatest.Open(t)
	other := g.In(g.NewContext(0))
	made := nextLine()
	other.Alloc(3 * KiB)
	destroyed := nextLine()
	r := measure(t, func() { g.Call("cuCtxDestroy_v2", other.Context) })
	passes(t, r)
	notes(t, r, "reset or destroyed at "+destroyed, "3 KiB in 1 allocation of older memory", "("+made+")")

	other = g.In(g.NewContext(0))
	destroy := func() { g.Call("cuCtxDestroy_v2", other.Context) }
	notes(t, script(t, 1, "+ -", func() { other.Alloc(5) }, destroy), "took with it 5 B") // the warm-up's

	own := measure(t, func() {
		other := g.In(g.NewContext(0))
		other.Alloc(1)
		g.Call("cuCtxDestroy_v2", other.Context)
	})
	fails(t, own, "released only by context teardown")
	omits(t, own, "older memory")
}

func TestMisuseIsNotedInAChildProcess(t *testing.T) {
	children(t, map[string]scenario{
		"a reset": {want{Status: "PASS", Says: []string{"took with it 5 B"}}, func(t *testing.T, g *cudatest.GPU) {
			g.Alloc(5)
			gpumemtest.Run(t, func() { g.In(0).Call("cuDevicePrimaryCtxReset_v2", 0) })
		}},
		"under CheckMain": {
			want{Env: []string{"SUITE_OPTIONS=none"}, Status: "PASS", Says: []string{"gpumem: cuMemFree at"}},
			func(_ *testing.T, g *cudatest.GPU) { _, _ = g.Try("cuMemFree_v2", 0x1234) },
		},
	})
}

func TestFailEachAllocNotesMisuseOnAnErrorPath(t *testing.T) {
	w := want{Status: "PASS", Says: []string{"2 of 2", "it is a second free"}}
	cudatest.Child(t, w, func(t *testing.T) {
		g := cudatest.Open(t)
		gpumemtest.FailEachAlloc(t, func() {
			first, err := g.Try("cuMemAlloc_v2", cuda.Out, 8)
			if err != nil {
				return
			}
			defer g.Try("cuMemFree_v2", first) //nolint:errcheck // that is the fault
			second, err := g.Try("cuMemAlloc_v2", cuda.Out, 8)
			if err != nil {
				second = first
			}
			g.Free(second)
		})
	})
}
