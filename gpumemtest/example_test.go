//go:build linux && cgo

package gpumemtest_test

import (
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

// These stand for the test's own values, and for the code under test.
var (
	t *testing.T
	b *testing.B
	m *testing.M

	loadModel, predict, emptyCache func()
	blocksInUse                    func() int64
)

func ExampleCheck() {
	gpumemtest.Check(t) // first, so that it covers the test's own cleanups too

	loadModel()
	predict()
}

func ExampleRun() {
	loadModel()

	// The first call may fill caches. After it, predict must work in place.
	gpumemtest.Run(t, predict, gpumemtest.Warmup(1), gpumemtest.Runs(10), gpumemtest.MaxAllocs(0))
}

func ExampleMeasure() {
	ctx, err := cudaglue.Open(0)
	if err != nil {
		panic(err)
	}
	report, err := gpumemtest.Measure(func() {
		scratch, _ := ctx.Alloc(3 * gpumemtest.MiB)
		_, _ = ctx.Alloc(12) // never freed
		_ = ctx.Free(scratch)
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(report.Allocs, "allocations; leaked", report.Leaked, "through", report.Leaks[0].API)
	// Output: 2 allocations; leaked 12 B through cuMemAlloc
}

func ExampleCounter() {
	gpumemtest.Run(t, predict, gpumemtest.ReclaimWith(emptyCache), gpumemtest.Counter("blocks in use", blocksInUse))
}

func ExampleDiff() {
	before := gpumemtest.TakeSnapshot(t)
	predict()
	gpumemtest.Reclaim(t)

	if diff := gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)); diff != "" {
		t.Error(diff)
	}
}

func ExampleFailEachAlloc() {
	// loadModel must return, with nothing left allocated, whichever allocation fails.
	gpumemtest.FailEachAlloc(t, loadModel)
}

func ExampleBenchmark() {
	loadModel()
	gpumemtest.Benchmark(b, predict)
}

func ExampleCheckMain() {
	// The whole body of TestMain:
	gpumemtest.CheckMain(m, gpumemtest.IgnoreLeak("libcufft.so"))
}
