//go:build linux && cgo

package gpumemtest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// nativeCall makes a driver call on a native thread. Its event waits in the queue until a goroutine calls the driver.
type nativeCall func(name string, args ...uintptr)

func nativeCalls(t *testing.T, g *cudatest.GPU) nativeCall {
	call := callsFrom(t, g, "on_thread")
	return func(name string, args ...uintptr) {
		_, result := call(name, args...)
		equal(t, "the result of "+name, result, 0)
	}
}

// localOfQueuedLaunch returns the local memory that is reported for a kernel which
// a native thread launches, and whose module then ends. That is 0, or -1 if unknown.
func localOfQueuedLaunch(t *testing.T, g *cudatest.GPU, module uintptr, end func(nativeCall)) gpumemtest.Bytes {
	call, kernel := nativeCalls(t, g), g.Make("cuModuleGetFunction", module, g.String("nothing"))
	r := measure(t, func() {
		call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1)
		call("cuCtxSynchronize")
		end(call)
	})
	passes(t, r)
	if len(r.Kernels) != 1 || r.Kernels[0].Name != "nothing" {
		t.Fatalf("the kernels are %+v", r.Kernels)
	}
	return r.Kernels[0].Local
}

func TestDriverIsNotAskedAboutAHandleThatHasEnded(t *testing.T) {
	survives := want{Env: simulating("fatal-handles"), Status: "PASS"}
	load := func(g *cudatest.GPU) uintptr { return g.Make("cuModuleLoadData", g.String(cudatest.Kernels)) }
	children(t, map[string]scenario{
		"a module": {survives, func(t *testing.T, g *cudatest.GPU) {
			module := load(g)
			unload := func(call nativeCall) { call("cuModuleUnload", module) }
			equal(t, "Local", localOfQueuedLaunch(t, g, module, unload), -1)
		}},
		"a context": {survives, func(t *testing.T, g *cudatest.GPU) {
			other := g.In(g.NewContext(0))
			destroy := func(call nativeCall) { call("cuCtxDestroy_v2", other.Context) }
			equal(t, "Local", localOfQueuedLaunch(t, other, load(other), destroy), -1)
		}},
		"but just before a goroutine ends it": {survives, func(t *testing.T, g *cudatest.GPU) {
			module := load(g)
			unload := func(nativeCall) { g.Call("cuModuleUnload", module) }
			equal(t, "Local", localOfQueuedLaunch(t, g, module, unload), 0)
		}},
	})
}

func TestQueuedCopyToAnArrayThatHasEndedIsADoubt(t *testing.T) {
	cudatest.OnlySimulated(t) // a driver before 13.0 lacks the function
	cudatest.Child(t, want{Env: simulating("fatal-handles"), Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		call, stream := nativeCalls(t, g), g.Stream()
		shape := cuda.Array2D{Width: 8, Format: cuda.FormatFloat, Channels: 1}
		array := g.Make("cuArrayCreate_v2", cudatest.Ref(g, &shape))
		batch := cuda.BatchCopy{
			Src:   cuda.Operand{Type: cuda.OperandPointer, Handle: g.Buffer(KiB)},
			Dst:   cuda.Operand{Type: cuda.OperandArray, Handle: array},
			Width: 8, Height: 1, Depth: 1, Order: 1,
		}
		_, err := gpumemtest.Measure(func() {
			call("cuMemcpy3DBatchAsync_v2", 1, cudatest.Ref(g, &batch), 0, stream)
			call("cuArrayDestroy", array)
		}, gpumemtest.MaxCopied(0))
		couldNotMeasure(t, err, "the driver did not say where a copy's memory is")
	})
}

func TestKernelIsNotTakenForOneThatHadItsHandle(t *testing.T) {
	const modules = 40 // enough for the driver to reuse a handle
	g := cudatest.Open(t)
	r := measure(t, func() {
		for i := range modules {
			name := fmt.Sprint("nothing", i)
			module := g.Make("cuModuleLoadData", g.String(strings.ReplaceAll(cudatest.Kernels, "nothing", name)))
			g.Launch(g.Make("cuModuleGetFunction", module, g.String(name)), 0, 1, 1)
			g.Call("cuCtxSynchronize")
			g.Call("cuModuleUnload", module)
		}
	})
	equal(t, "the number of kernels", len(r.Kernels), modules)
}
