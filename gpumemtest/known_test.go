//go:build linux && cgo

package gpumemtest_test

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

type framework struct {
	*cuda.Library
	call func(name string, args ...uintptr)
}

func loadFramework(t *testing.T, file string, driver *cuda.Driver, ctx cuda.Context) framework {
	library := cudatest.Build(t, file, "cc", "-fPIC", "testdata/framework.c")
	f := framework{library, caller(t, library)}
	f.call("framework_start",
		driver.Symbol("cuCtxSetCurrent"), driver.Symbol("cuMemAlloc_v2"), driver.Symbol("cuMemFree_v2"),
		driver.Symbol("cuStreamCreate"), driver.Symbol("cuMemAllocHost_v2"), ctx)
	return f
}

func (f framework) pooled() { f.call("framework_step", 1) }
func (f framework) clean()  { f.call("framework_step", 0, MiB, 1) }
func (f framework) leak()   { f.call("framework_step", 0, MiB, 0) }

func TestKnownLibrary(t *testing.T) {
	const file, advice = "libc10_cuda.so", "set PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync"
	pass := want{Status: "PASS"}
	children(t, map[string]scenario{
		"with its pool off": {pass, func(t *testing.T, g *cudatest.GPU) {
			f := loadFramework(t, file, g.Driver, g.Context)
			r := measure(t, f.clean, gpumemtest.MaxPeak(MiB))
			passes(t, r)
			notes(t, r, "libtorch keeps 32 MiB in 1 allocation and 1 stream for itself (native_test.go:")
			fails(t, measure(t, f.leak), "leaked 1 MiB in 1 allocation on", "framework_step", "known_test.go")
			fails(t, measure(t, f.clean, gpumemtest.MaxPeak(KiB)), "held 1 MiB")
		}},
		"whose own streams grow": {pass, func(t *testing.T, g *cudatest.GPU) {
			f, runs := loadFramework(t, file, g.Driver, g.Context), gpumemtest.Runs(3)
			r := measure(t, f.clean, runs, gpumemtest.MaxLeak(GiB))
			fails(t, r, "leaked 3 streams on", "libtorch's own, and a leak", "libtorch keeps 32 MiB in 1 allocation for")
			passes(t, measure(t, f.clean, runs, gpumemtest.IgnoreHandles(file)))
			r = measure(t, f.clean, gpumemtest.Warmup(1))
			passes(t, r)
			notes(t, r, "it grew by 1 stream after the warm-up, and Runs(3) would tell")
			omits(t, r, "not a leak")
		}},
		"whose result is made beside its own buffer": {pass, func(t *testing.T, g *cudatest.GPU) {
			f := loadFramework(t, file, g.Driver, g.Context)
			passes(t, measure(t, func() { f.call("framework_nonzero", 1) }))
			fails(t, measure(t, func() { f.call("framework_nonzero", 0) }, gpumemtest.MaxPeak(1)),
				"leaked 1 KiB", "held 1 KiB")
		}},
		"that calls the user's code": {pass, func(t *testing.T, g *cudatest.GPU) {
			f := loadFramework(t, file, g.Driver, g.Context)
			users := loadFramework(t, "libtorchbridge.so", g.Driver, g.Context)
			fails(t, measure(t, users.clean, gpumemtest.Warmup(1)), "leaked 1 stream")
			calledBack := func() { f.call("framework_call_back", users.Symbol("framework_step")) }
			fails(t, measure(t, calledBack), "leaked 1 stream")
		}},
		"with its pool of pinned memory": {pass, func(t *testing.T, g *cudatest.GPU) {
			f := loadFramework(t, file, g.Driver, g.Context)
			var slabs []uintptr
			pin := func() {
				_, slab, _ := f.Invoke("framework_pin", cuda.Out)
				slabs = append(slabs, slab[0])
			}
			empty := func() {
				for _, slab := range slabs {
					g.Call("cuMemFreeHost", slab)
				}
				slabs = nil
			}
			_, err := gpumemtest.Measure(pin)
			couldNotMeasure(t, err, "pool of pinned memory", "ReclaimWith")
			passes(t, measure(t, pin, gpumemtest.ReclaimWith(empty)))
			_, err = gpumemtest.Measure(pin, gpumemtest.ReclaimWith(empty), gpumemtest.ExplicitFree())
			couldNotMeasure(t, err, "pool of pinned memory")
			r, _ := gpumemtest.Measure(pin, gpumemtest.Runs(3), gpumemtest.Grace(0))
			fails(t, r, "leaked 192 B")
		}},
		"with a count of its bytes": {pass, func(t *testing.T, g *cudatest.GPU) {
			f, bytes := loadFramework(t, file, g.Driver, g.Context), int64(0)
			step := func() { f.clean(); bytes += 32 * MiB }
			counter := gpumemtest.Counter("bytes", func() int64 { return bytes })
			passes(t, measure(t, step, counter)) // its workspace
			fails(t, measure(t, step, counter), "grew by")
		}},
		"with its pool on": {pass, func(t *testing.T, g *cudatest.GPU) {
			f := loadFramework(t, file, g.Driver, g.Context)
			counter := gpumemtest.Counter("bytes", func() int64 { return 0 })
			for range 2 { // cold and warm
				r, err := gpumemtest.Measure(f.pooled, gpumemtest.MaxPeak(KiB))
				passes(t, r)
				couldNotMeasure(t, err, "leaks and MaxPeak: libtorch hands out", advice)
			}
			passes(t, measure(t, f.pooled, counter, gpumemtest.MaxCopied(0)))
			passes(t, measure(t, f.pooled, gpumemtest.IgnoreLeak("libc10_cuda")))
			_, err := gpumemtest.Measure(f.pooled, counter, gpumemtest.MaxPeak(KiB))
			couldNotMeasure(t, err, "could not measure: MaxPeak")

			_, slab, _ := f.Invoke("framework_slab", cuda.Out)
			pool := gpumemtest.NewPool("torch")
			passes(t, measure(t, func() { pool.Alloc(slab[0], 8); pool.Free(slab[0]) }, gpumemtest.MaxPeak(8)))
		}},
		"under another name": {pass, func(t *testing.T, g *cudatest.GPU) {
			f, ignore := loadFramework(t, "libother.so", g.Driver, g.Context), gpumemtest.IgnoreHandles("libother.so")
			fails(t, measure(t, f.clean, gpumemtest.Warmup(1)), "leaked 1 stream", `IgnoreHandles("libother.so")`)
			passes(t, measure(t, f.clean, ignore))
			fails(t, measure(t, f.leak, ignore), "leaked 1 MiB in 1 allocation on")
		}},
	})
}

func TestKnownLibraryThatIsOlderThanTheTrace(t *testing.T) {
	t.Parallel()
	for name, w := range map[string]want{
		"pool on":    {Status: "SKIP", Says: []string{"libtorch was not traced from its start"}},
		"gauge mode": {Env: withoutCUPTI, Status: "SKIP", Says: []string{"libtorch was not traced from its start"}},
		"pool off":   {Env: []string{"PYTORCH_NO_CUDA_MEMORY_CACHING=1"}, Status: "PASS"},
	} {
		t.Run(name, func(t *testing.T) {
			cudatest.Child(t, w, func(t *testing.T) {
				driver := cudatest.DriverBeforeTracing(t)
				ctx := cudatest.Must(driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, 0))
				f := loadFramework(t, "libc10_cuda.so", driver, ctx)
				f.pooled()
				gpumemtest.Run(t, f.pooled)
			})
		})
	}
}

func TestAdviceFitsTheCase(t *testing.T) {
	g := cudatest.Open(t)
	var count int64
	counter := gpumemtest.Counter("c", func() int64 { return count })
	for _, runs := range []int{1, 3} {
		text := measure(t, func() { g.Alloc(1); count++ }, gpumemtest.Warmup(1), gpumemtest.Runs(runs), counter).Failure
		cudatest.Contains(t, text, "warm-up kept")
		if strings.Contains(text, "Warmup(1)") || strings.Contains(text, "not a leak") {
			t.Error(text)
		}
	}
}
