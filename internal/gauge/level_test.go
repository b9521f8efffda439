//go:build linux && cgo

package gauge_test

import (
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/gauge"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/simcuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const leak, truly = 64 << 20, 1

// script is what testdata/nvml.c lists: a process with a figure, after some others.
type script struct {
	pid, figure, others, result uint64
	prefix                      [8]byte
}

var gpu, mig = [8]byte{'G', 'P', 'U', '-'}, [8]byte{'M', 'I', 'G', '-'}

type fake struct {
	path     string
	driver   *cuda.Driver
	contexts [2]cuda.Context
}

func newFake(t *testing.T) *fake {
	f := &fake{path: cudatest.Compile(t, "libfake.so", "cc", "-fPIC", "testdata/nvml.c")}
	f.driver = cudatest.Must(cuda.Init(cuda.FromLookup(simcuda.Lookup())))
	for i := range f.contexts {
		f.contexts[i] = cudatest.Must(f.driver.Get(0, "cuDevicePrimaryCtxRetain", cuda.Out, uintptr(i)))
		t.Cleanup(func() { cudatest.Must(f.driver.Get(0, "cuDevicePrimaryCtxRelease_v2", uintptr(i))) })
	}
	return f
}

func (f *fake) play(s script) {
	var pins cuda.Pins
	defer pins.Release()
	cudatest.Must(cuda.Open(f.path)).Invoke("fake_start",
		f.driver.Symbol("cuCtxPushCurrent_v2"), f.driver.Symbol("cuMemGetInfo_v2"),
		f.driver.Symbol("cuCtxPopCurrent_v2"), f.contexts[0], f.contexts[1], cuda.Pin(&pins, &s))
}

func TestLeakIsMeasuredOrDoubtedButNeverMissed(t *testing.T) {
	const shared = "other processes use the device"
	const noList = "does not list the device's processes"
	f := newFake(t)
	pid := uint64(os.Getpid())
	for name, c := range map[string]struct {
		script
		counter, doubt string
	}{
		"healthy and shared":       {script{pid, truly, 1, 0, gpu}, gauge.ProcessFigure, ""},
		"a long list":              {script{pid, truly, 500, 0, gpu}, gauge.ProcessFigure, ""},
		"a MIG instance":           {script{pid, truly, 1, 0, mig}, gauge.ProcessFigure, ""},
		"0 B, alone":               {script{pid, 0, 0, 0, gpu}, gauge.FreeMemory, ""},
		"not available, alone":     {script{pid, cuda.NVMLUnknown, 0, 0, gpu}, gauge.FreeMemory, ""},
		"0 B, shared":              {script{pid, 0, 1, 0, gpu}, "", shared},
		"not available, shared":    {script{pid, cuda.NVMLUnknown, 1, 0, gpu}, "", shared},
		"a figure that is stuck":   {script{pid, 1 << 30, 1, 0, gpu}, "", shared},
		"our PID is missing":       {script{pid + 9, truly, 0, 0, gpu}, "", "does not list this process"},
		"an unsupported query":     {script{pid, truly, 0, cuda.NVMLNotSupported, gpu}, "", noList},
		"a list that never fits":   {script{pid, truly, 0, cuda.NVMLTooSmall, gpu}, "", noList},
		"a device it has not seen": {script{pid, truly, 0, 0, [8]byte{'?'}}, "", "does not know device"},
	} {
		t.Run(name, func(t *testing.T) {
			f.play(c.script)
			m := cuda.NewMeter(f.driver, cuda.NVML(f.path))
			var address uintptr
			growth, counter, why := gauge.GrowthIn(m, f.contexts[:], func() {
				address = cudatest.Must(f.driver.Get(f.contexts[1], "cuMemAlloc_v2", cuda.Out, leak))
			})
			cudatest.Must(f.driver.Get(f.contexts[1], "cuMemFree_v2", address))
			if c.doubt != "" {
				cudatest.Contains(t, render.Doubt(why), c.doubt)
			} else if why != nil || growth[0] != 0 || growth[1] != leak || counter != c.counter {
				t.Errorf("got %v and %v from %q", growth, why, counter)
			}
		})
	}
}

func TestFreeMemoryIsNotTrustedBesideAnotherProcessThatDraws(t *testing.T) {
	f := newFake(t)
	pid := os.Getpid()
	for drawing, shared := range map[int]bool{pid: false, pid + 1: true} {
		f.play(script{pid: uint64(pid), prefix: gpu})
		cudatest.Must(cuda.Open(f.path)).Invoke("fake_draw", uintptr(drawing))
		_, _, why := gauge.GrowthIn(cuda.NewMeter(f.driver, cuda.NVML(f.path)), f.contexts[:], func() {})
		if why.Is(doubt.SharedDevice) != shared {
			t.Errorf("when %d draws and we are %d, the doubt is %v", drawing, pid, why)
		}
	}
}
