package gpumemtest_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestKernelRows(t *testing.T) {
	g := cudatest.Open(t)
	const mangled = "_ZN5model5scaleIfEEvv"
	stream, out := g.Stream(), g.Buffer(4)
	tiled := g.Kernel(cudatest.Kernels, "tiled")
	scale := g.Kernel(strings.Replace(cudatest.Kernels, "nothing", mangled, 1), mangled)
	graph := g.Capture(stream, func() { g.Launch(tiled, stream, 1, 32, out) })
	r := measure(t, func() {
		g.Launch(tiled, 0, 1, 32, out)
		launchAndDestroy(g, graph, 0, stream, 2)
		config := cuda.LaunchConfig{Grid: [3]uint32{1, 1, 1}, Block: [3]uint32{1, 1, 1}, Shared: 100, Stream: stream}
		g.Call("cuLaunchKernelEx", cudatest.Ref(g, &config), scale, 0, 0)
	})
	passes(t, r)
	equal(t, "the difference in rows", cmp.Diff([]gpumemtest.KernelRow{
		{Name: "void model::scale<float>()", Launches: 1, Streams: []uintptr{stream}, Shared: 100},
		{Name: "tiled", Launches: 3, Streams: []uintptr{0, stream}, Shared: KiB},
	}, r.Kernels), "")
}

func TestGrownStackIsANoteAndStaysGrown(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		deep, out := g.Kernel(cudatest.Kernels, "deep"), g.Buffer(4)
		block := func() { g.Launch(deep, 0, 1, 32, out, 0) }
		r := gpumemtest.Run(t, block)
		notes(t, r, "launching deep made the driver grow each thread's stack from 1 KiB to 8 KiB, which takes about")
		equal(t, "Local", r.Kernels[0].Local, 8*KiB)
		equal(t, "the limit", g.Make("cuCtxGetLimit", cuda.LimitStack), 8*KiB)
		aboutStack := func(n string) bool { return strings.Contains(n, "stack") }
		equal(t, "a second note", slices.ContainsFunc(measure(t, block).Notes, aboutStack), false)
	})
}

func TestStackThatTheProgramSetIsNoNote(t *testing.T) {
	cudatest.Child(t, want{Status: "PASS", Omits: []string{"made the driver grow"}}, func(t *testing.T) {
		g := cudatest.Open(t)
		deep, out := g.Kernel(cudatest.Kernels, "deep"), g.Buffer(4)
		gpumemtest.Run(t, func() {
			g.Call("cuCtxSetLimit", cuda.LimitStack, 9*KiB)
			g.Launch(deep, 0, 1, 32, out, 0)
		})
	})
}

func TestSimulatorMeasuresNoTrafficAndNoHeap(t *testing.T) {
	cudatest.OnlySimulated(t)
	needGPU := map[string]gpumemtest.Option{"Traffic": gpumemtest.Traffic(), "DeviceHeap": gpumemtest.DeviceHeap()}
	for says, option := range needGPU {
		_, err := gpumemtest.Measure(func() {}, option)
		couldNotMeasure(t, err, says, "run this test on a GPU")
	}
}

func TestTraffic(t *testing.T) {
	g := cudatest.OnlyReal(t)
	const size = 256 * MiB
	add, nothing := g.Kernel(cudatest.Kernels, "add"), g.Kernel(cudatest.Kernels, "nothing")
	sum, left, right := g.Buffer(size), g.Buffer(size), g.Buffer(size)
	calls := 0
	r, err := gpumemtest.Measure(func() {
		calls++
		g.Launch(nothing, 0, 1, 1)
		g.Launch(add, 0, size/4/256, 256, sum, left, right)
	}, gpumemtest.Traffic())
	if errors.Is(err, gpumemtest.ErrUnavailable) && strings.Contains(err.Error(), "may not read GPU counters") {
		t.Skip(err)
	}
	if err != nil || len(r.Kernels) != 2 || r.Kernels[0].Traffic == nil || r.Kernels[1].Traffic == nil {
		t.Fatalf("the rows are %+v: %v", r.Kernels, err)
	}
	equal(t, "the number of runs", calls, 1)
	added, idle := *r.Kernels[0].Traffic, *r.Kernels[1].Traffic
	t.Logf("add %+v; nothing %+v", added, idle)
	readError := math.Abs(float64(added.Read)/(2*size) - 1)
	writeError := math.Abs(float64(added.Written)/size - 1)
	if readError > 0.01 || writeError > 0.1 || idle.Read > MiB {
		t.Errorf("add moved %+v and nothing %+v, want %d read and %d written by add", added, idle, 2*size, size)
	}

	_, err = gpumemtest.Measure(func() {
		for range 1025 {
			g.Launch(nothing, 0, 1, 1)
		}
	}, gpumemtest.Traffic())
	couldNotMeasure(t, err, "1025 launches, and the limit is 1024")

	closeOther := openElsewhere(func() { g.Launch(nothing, 0, 1, 1) }, gpumemtest.Traffic())
	g.Launch(nothing, 0, 1, 1)
	couldNotMeasure(t, closeOther().err, "another test launched kernels in the same context")
}
