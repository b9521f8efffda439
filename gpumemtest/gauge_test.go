package gpumemtest_test

import (
	"os/exec"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

var withoutCUPTI = []string{"GPUMEM_CUPTI=off"}

func TestGaugeMode(t *testing.T) {
	cudatest.Child(t, want{Env: withoutCUPTI, Status: "PASS", Says: []string{"in steps of 2 MiB"}}, gaugeVerdicts)
}

func TestGaugeModeUnderComputeSanitizer(t *testing.T) {
	sanitizer, err := exec.LookPath("compute-sanitizer")
	if err != nil {
		t.Skip(err)
	}
	cudatest.OnlyReal(t)
	under := []string{sanitizer, "--report-api-errors=no"}
	t.Run("falls back", func(t *testing.T) {
		cudatest.Child(t, want{Under: under, Status: "PASS", Says: []string{"holds CUPTI"}}, func(t *testing.T) {
			g := cudatest.Open(t)
			r := gpumemtest.Run(t, func() { g.Free(g.Alloc(64 * MiB)) }, gpumemtest.Warmup(1))
			equal(t, "Method", r.Method, gpumemtest.Gauge)
			fails(t, measure(t, func() { g.Buffer(64 * MiB) }), "this process's memory grew by")
		})
	})
	t.Run("fails in GPU CI", func(t *testing.T) {
		w := want{
			Under: under, Env: []string{"GPUMEM_DEVICE=gpu"},
			Status: "FAIL", Says: []string{"holds CUPTI", "GPUMEM_CUPTI=off"},
		}
		cudatest.Child(t, w, func(t *testing.T) { cudatest.Open(t); gpumemtest.Check(t) })
	})
}

func gaugeVerdicts(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	clean := gpumemtest.Run(t, func() { g.Free(g.Alloc(64 * MiB)) })
	equal(t, "Method", clean.Method, gpumemtest.Gauge)
	equal(t, "Resolution", clean.Resolution, 2*MiB)
	notes(t, clean,
		"not exact: Peak, Copies, Allocs, Allocated, Pinned and Finalized, unknown: counters do not show that")

	leak := func() { g.Buffer(64 * MiB) }
	before := gpumemtest.TakeSnapshot(t)
	equal(t, "the diff", gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "")
	fails(t, measure(t, leak), "this process's memory grew by 64 MiB")
	cudatest.Contains(t, gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "gauged memory")
	passes(t, measure(t, leak, gpumemtest.MaxLeak(128*MiB)))
	passes(t, measure(t, func() { gpumemtest.Run(t, leak, gpumemtest.MaxLeak(128*MiB)) }))
	passes(t, measure(t, func() { abandon(g, 64*MiB) }))
	usePool := func() { g.Call("cuMemFreeAsync", g.Make("cuMemAllocAsync", 64*MiB, stream), stream) }
	passes(t, measure(t, usePool, gpumemtest.Warmup(1)))
	fails(t, measure(t, leak, gpumemtest.Warmup(1)), "grew by 64 MiB", "warm-up kept 64 MiB")

	for says, option := range map[string]gpumemtest.Option{
		"MaxPeak": gpumemtest.MaxPeak(GiB), "MaxAllocs": gpumemtest.MaxAllocs(1),
		"MaxAllocBytes": gpumemtest.MaxAllocBytes(1), "MaxCopied": gpumemtest.MaxCopied(1),
		"ExplicitFree": gpumemtest.ExplicitFree(), "DeviceHeap": gpumemtest.DeviceHeap(),
		"Traffic": gpumemtest.Traffic(),
	} {
		_, err := gpumemtest.Measure(func() {}, option)
		couldNotMeasure(t, err, says)
	}
	for says, option := range map[string]gpumemtest.Option{
		"within one step of MaxLeak": gpumemtest.MaxLeak(65 * MiB), "do not say whose": gpumemtest.OwnGoroutines(),
	} {
		_, err := gpumemtest.Measure(leak, option)
		couldNotMeasure(t, err, says)
	}
	older := g.Alloc(128 * MiB)
	_, err := gpumemtest.Measure(func() { g.Free(older); leak() })
	couldNotMeasure(t, err, "freed older memory")
	closeOther := openElsewhere(func() {})
	_, err = gpumemtest.Measure(leak)
	couldNotMeasure(t, err, "another test's check")
	couldNotMeasure(t, closeOther().err, "another test's check")
}

func TestGaugeModeGivesNoCounts(t *testing.T) {
	gives := want{Env: withoutCUPTI, Status: "SKIP", Says: []string{"could not measure", "unset GPUMEM_CUPTI=off"}}
	children(t, map[string]scenario{
		"AllocsPerRun":  {gives, func(t *testing.T, _ *cudatest.GPU) { gpumemtest.AllocsPerRun(t, 1, func() {}) }},
		"FailEachAlloc": {gives, func(t *testing.T, _ *cudatest.GPU) { gpumemtest.FailEachAlloc(t, func() {}) }},
	})
}

func TestGaugeModeIgnoresAnotherProcess(t *testing.T) {
	cudatest.Child(t, want{Env: withoutCUPTI, Status: "PASS"}, func(t *testing.T) {
		hold := cudatest.Neighbour(t)
		g := cudatest.Open(t)
		passes(t, measure(t, func() { hold(GiB) }))
		fails(t, measure(t, func() { g.Buffer(64 * MiB); hold(0) }), "grew by 64 MiB")
	})
}

func TestGaugeModeLetsNothingOffsetALeak(t *testing.T) {
	gauged := want{Env: withoutCUPTI, Status: "PASS"}
	children(t, map[string]scenario{
		"older garbage": {gauged, func(t *testing.T, g *cudatest.GPU) {
			abandon(g, 64*MiB)
			fails(t, measure(t, func() { g.Buffer(64 * MiB) }), "grew by 64 MiB")
		}},
		"what an inner check permitted in the warm-up": {gauged, func(t *testing.T, g *cudatest.GPU) {
			leak, warm := func() { g.Buffer(64 * MiB) }, false
			fails(t, measure(t, func() {
				if warm {
					leak()
					return
				}
				gpumemtest.Run(t, leak, gpumemtest.MaxLeak(128*MiB), gpumemtest.Grace(0))
				warm = true
			}, gpumemtest.Warmup(1)), "grew by 64 MiB")
		}},
	})
}

func TestGaugeModeDoubtsAFreeOnAnotherDevice(t *testing.T) {
	cudatest.OnlySimulated(t) // it has two
	cudatest.Child(t, want{Env: withoutCUPTI, Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		second := g.In(g.Make("cuDevicePrimaryCtxRetain", 1))
		older := second.Alloc(64 * MiB)
		_, err := gpumemtest.Measure(func() { second.Free(older); g.Buffer(64 * MiB) }, gpumemtest.Grace(0))
		couldNotMeasure(t, err, "freed older memory")
	})
}

func TestGaugeModeTakesNoGrownStackForALeak(t *testing.T) {
	cudatest.OnlySimulated(t) // whose stacks take exactly what their limit implies
	cudatest.Child(t, want{Env: withoutCUPTI, Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		deep, buffer := g.Kernel(cudatest.Kernels, "deep"), g.Buffer(KiB)
		before := g.Make("cuCtxGetLimit", cuda.LimitStack)
		passes(t, measure(t, func() { g.Launch(deep, 0, 1, 1, buffer, 0) }))
		equal(t, "whether the stack grew", g.Make("cuCtxGetLimit", cuda.LimitStack) > before, true)
	})
}

func TestGaugeModeTakesAPausedTestForNoOverlap(t *testing.T) {
	cudatest.Child(t, want{Env: withoutCUPTI, Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		var closeOther func() verdict
		t.Run("around it", func(t *testing.T) {
			t.Run("paused", func(t *testing.T) {
				gpumemtest.Check(t)
				t.Parallel()
			})
			fails(t, measure(t, func() { g.Buffer(64 * MiB) }), "grew by 64 MiB")
			closeOther = openElsewhere(func() {})
		})
		couldNotMeasure(t, closeOther().err, "another test's check was open") // it went on meanwhile
	})
}
