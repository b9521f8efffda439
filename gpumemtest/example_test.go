//go:build linux && cgo

package gpumemtest_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

func ExampleCheck() {
	test(func(t testing.TB) {
		gpumemtest.Check(t) // first, so that it covers the test's own cleanups too
		ctx := cudaglue.ForTest(t)

		_, _ = ctx.Alloc(12) // never freed
	})
	// Output: gpumem: leaked 12 B in 1 allocation on device 0
}

func ExampleRun() {
	test(func(t testing.TB) {
		ctx := cudaglue.ForTest(t)
		predict := func() {
			scratch, _ := ctx.Alloc(3 * gpumemtest.MiB)
			_ = ctx.Free(scratch)
		}

		// The first call may fill caches.
		gpumemtest.Run(t, predict, gpumemtest.Warmup(1), gpumemtest.MaxPeak(gpumemtest.MiB))
	})
	// Output: gpumem: held 3 MiB at the peak; MaxPeak is 1 MiB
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
	test(func(t testing.TB) {
		cudaglue.ForTest(t)
		var inUse int64 // a library's own count
		forgetful := func() { inUse++ }

		gpumemtest.Run(t, forgetful, gpumemtest.Counter("blocks in use", func() int64 { return inUse }))
	})
	// Output: gpumem: counter "blocks in use" grew by 1, from 0 to 1
}

func ExampleDiff() {
	test(func(t testing.TB) {
		ctx := cudaglue.ForTest(t)
		gpumemtest.Reclaim(t)
		before := gpumemtest.TakeSnapshot(t)
		_, _ = ctx.Alloc(12)
		gpumemtest.Reclaim(t)

		if diff := gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)); diff != "" {
			t.Error(diff)
		}
	})
	// Output: gpumem: the process holds more (+) or less (-) than before
}

func ExampleFailEachAlloc() {
	test(func(t testing.TB) {
		ctx := cudaglue.ForTest(t)

		gpumemtest.FailEachAlloc(t, func() {
			weights, err := ctx.Alloc(100)
			if err != nil {
				return
			}
			bias, err := ctx.Alloc(10)
			if err != nil {
				return // forgets the weights
			}
			_, _ = ctx.Free(weights), ctx.Free(bias)
		})
	})
	// Output: gpumem: when allocation 2 of 2 failed, leaked 100 B in 1 allocation on device 0
}

func ExampleBenchmark() {
	result := testing.Benchmark(func(b *testing.B) {
		ctx := cudaglue.ForTest(b)

		gpumemtest.Benchmark(b, func() {
			scratch, _ := ctx.Alloc(256)
			_ = ctx.Free(scratch)
		})
	})
	fmt.Println(result.Extra["gpu-B/op"], "gpu-B/op")
	// Output: 256 gpu-B/op
}

// test stands for go test. It prints the first line of each failure, less what differs between machines.
func test(body func(testing.TB)) {
	t := &exampleTest{TB: new(testing.T)}
	body(t)
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

type exampleTest struct {
	testing.TB
	cleanups []func()
}

func (t *exampleTest) Cleanup(f func())  { t.cleanups = append(t.cleanups, f) }
func (*exampleTest) Log(...any)          {}
func (*exampleTest) ArtifactDir() string { return "/dev/null" }

func (*exampleTest) Error(args ...any) {
	first, _, _ := strings.Cut(fmt.Sprint(args...), "\n")
	fmt.Println(regexp.MustCompile(` \([^()]{2,}\)`).ReplaceAllString(first, ""))
}
