package gpumemtest_test

import (
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// buffers allocates n buffers and frees them, or after an error calls onError with those that it has.
func buffers(g *cudatest.GPU, n int, bytes uintptr, onError func(held []uintptr)) func() {
	return func() {
		var held []uintptr
		for range n {
			address, err := g.Try("cuMemAlloc_v2", cuda.Out, bytes)
			if err != nil {
				onError(held)
				return
			}
			held = append(held, address)
		}
		for _, address := range held {
			g.Free(address)
		}
	}
}

func forget([]uintptr) {}

func TestFailEachAllocFailsEveryKindInTurn(t *testing.T) {
	g := cudatest.Open(t)
	stream, older := g.Stream(), worker(t)
	shape, where := cudatest.Ref(g, &cuda.Array2D{Width: 8, Format: cuda.FormatFloat, Channels: 1}), placement(g, 0)
	before, log := gpumemtest.TakeSnapshot(t), ""
	try := func(free, name string, args ...uintptr) {
		handle, err := g.Try(name, append([]uintptr{cuda.Out}, args...)...)
		log += fmt.Sprint(cuda.Code(err))
		if err == nil {
			g.Call(free, handle, stream)
		}
	}
	gpumemtest.FailEachAlloc(t, func() {
		try("cuMemFree_v2", "cuMemAlloc_v2", 1)
		onGoroutine(func() { try("cuMemFreeAsync", "cuMemAllocAsync", 1, stream) })
		older(func() { g.Free(g.Alloc(1)) })
		try("cuMemFreeHost", "cuMemHostAlloc", 1, 0)
		try("cuArrayDestroy", "cuArrayCreate_v2", shape)
		try("cuMemRelease", "cuMemCreate", 2*MiB, where, 0)
		log += " "
	}, gpumemtest.OwnGoroutines())
	equal(t, "the errors of each run", log, "00000 20000 02000 00200 00020 00002 ")
	equal(t, "the diff", gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "")
}

func TestFailEachAllocLeavesAGraphsLaunchAlone(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	gpumemtest.FailEachAlloc(t, func() {
		graph := g.Capture(stream, func() { g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 1, stream), stream) })
		launchAndDestroy(g, graph, 0, stream, 1)
		buffers(g, 1, 1, forget)()
	})
}

func TestFailEachAlloc(t *testing.T) {
	children(t, map[string]scenario{
		"says what each failure left": {want{Status: "FAIL", Omits: []string{"allocation 1 of"}, Says: []string{
			"when allocation 2 of 3 (cuMemAlloc at failalloc_test.go:17) failed, leaked 10 B in 1 allocation",
			"when allocation 3 of 3 (cuMemAlloc at failalloc_test.go:17) failed, leaked 20 B in 2 allocations",
			"the allocation that failed: cuMemAlloc <- failalloc_test.go:17 <- failalloc_test.go:",
			"Free it before returning that error.",
		}}, func(t *testing.T, g *cudatest.GPU) { gpumemtest.FailEachAlloc(t, buffers(g, 3, 10, forget)) }},
		"reports a leak on the happy path": {
			want{Status: "FAIL", Says: []string{"with no allocation failing, leaked 1 B"}},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.FailEachAlloc(t, func() { _, _ = g.Try("cuMemAlloc_v2", cuda.Out, 1) })
			},
		},
		"goes on after a panic": {want{Status: "FAIL", Says: []string{
			"allocation 1 of 2 (cuMemAlloc at failalloc_test.go:17) failed, the block panicked",
			"holding 0 (at failalloc_test.go:", "holding 1", "leaked 10 B",
		}}, func(t *testing.T, g *cudatest.GPU) {
			panics := func(held []uintptr) { panic(fmt.Sprint("holding ", len(held))) }
			gpumemtest.FailEachAlloc(t, buffers(g, 2, 10, panics))
		}},
		"explains a Fatal": {
			want{Status: "FAIL", Says: []string{"ended the test when allocation 1 of 2"}},
			func(t *testing.T, g *cudatest.GPU) {
				t.Cleanup(func() { g.Free(g.Alloc(1)) })
				gpumemtest.FailEachAlloc(t, buffers(g, 2, 10, func([]uintptr) { t.Fatal("its own failure") }))
			},
		},
		"refuses too many": {
			want{
				Status: "FAIL",
				Says:   []string{"makes 1001 allocations, and FailEachAlloc takes at most 1000"},
				Omits:  []string{"leaked"},
			},
			func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.FailEachAlloc(t, buffers(g, 1001, 1, forget))
			},
		},
		"needs an allocation": {
			want{Status: "SKIP", Says: []string{"made no allocation that could fail"}},
			func(t *testing.T, _ *cudatest.GPU) {
				gpumemtest.FailEachAlloc(t, func() {})
			},
		},
		"needs every run to allocate alike": {
			want{Status: "SKIP", Says: []string{"fewer allocations than the first"}},
			func(t *testing.T, g *cudatest.GPU) {
				n := 2
				gpumemtest.FailEachAlloc(t, func() { n--; buffers(g, n, 1, forget)() })
			},
		},
		"warms up once": {
			want{Status: "PASS", Says: []string{"failed each of 1 allocation"}},
			func(t *testing.T, g *cudatest.GPU) {
				calls := 0
				gpumemtest.FailEachAlloc(t, func() {
					calls++
					if calls == 1 {
						g.Buffer(1)
					}
					buffers(g, 1, 1, forget)()
				}, gpumemtest.Warmup(1))
				equal(t, "the number of calls", calls, 3)
			},
		},
		"proves injection first": {
			want{
				Env:    []string{"GPUMEM_DEVICE=sim", "SIMCUDA_FAULT=no-injection"},
				Status: "SKIP",
				Says:   []string{"does not let an allocation be made to fail"},
			},
			func(t *testing.T, _ *cudatest.GPU) { gpumemtest.FailEachAlloc(t, func() { t.Error("the block ran") }) },
		},
		"stops before the device is full": {
			want{
				Env:    []string{"GPUMEM_DEVICE=sim"},
				Status: "FAIL",
				Says:   []string{"stopped before allocation 5 of 8", "leaked 24 GiB"},
			},
			func(t *testing.T, g *cudatest.GPU) { gpumemtest.FailEachAlloc(t, buffers(g, 8, 4*GiB, forget)) },
		},
	})
}
