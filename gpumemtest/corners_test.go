package gpumemtest_test

import (
	"runtime"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// agrees fails unless a block leaks just so much, and the ledger needed no correction by the driver.
func agrees(t *testing.T, leaked gpumemtest.Bytes, block func()) gpumemtest.Report {
	t.Helper()
	r := measure(t, block)
	equal(t, "what leaked", r.Leaked, leaked)
	if leaked == 0 {
		passes(t, r)
	}
	omits(t, r, "no longer had")
	return r
}

func TestCornersOfCapture(t *testing.T) {
	g := cudatest.Open(t)
	stream, side, event := g.Stream(), g.Stream(), g.Make("cuEventCreate", 2)
	captured := func(f func()) func() {
		return func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			g.Call("cuStreamBeginCapture_v2", stream, cuda.CaptureRelaxed)
			f()
			g.Call("cuGraphDestroy", g.Call("cuStreamEndCapture", stream, cuda.Out))
		}
	}
	follow := func(follower, leader uintptr) {
		g.Call("cuEventRecord", event, leader)
		g.Call("cuStreamWaitEvent", follower, event, 0)
	}
	t.Run("an external event joins no stream", func(t *testing.T) {
		g.Call("cuEventRecord", event, side)
		agrees(t, 10, captured(func() {
			g.Call("cuEventRecordWithFlags", event, stream, cuda.EventExternal)
			_, _ = g.Try("cuStreamWaitEvent", side, event, 0)
			g.Make("cuMemAllocAsync", 10, side)
		}))
	})
	t.Run("a launch's event joins one", func(t *testing.T) {
		kernel := g.Kernel(cudatest.Kernels, "nothing")
		attribute := cudatest.Ref(g, &cuda.LaunchAttribute{ID: cuda.LaunchEvent, Event: event})
		one := [3]uint32{1, 1, 1}
		config := cuda.LaunchConfig{Grid: one, Block: one, Stream: stream, Attributes: attribute, Count: 1}
		agrees(t, 0, captured(func() {
			g.Call("cuLaunchKernelEx", cudatest.Ref(g, &config), kernel, 0, 0)
			g.Call("cuStreamWaitEvent", side, event, 0)
			g.Launch(kernel, side, 1, 1)
			g.Make("cuMemAllocAsync", 10, side)
			follow(stream, side)
		}))
	})
	t.Run("a reused handle is not in the capture", func(t *testing.T) {
		agrees(t, 200, captured(func() {
			for range 20 {
				joined := g.Make("cuStreamCreate", cuda.StreamNonBlocking)
				g.Make("cuMemAllocAsync", 10, joined)
				follow(joined, stream)
				follow(stream, joined)
				g.Call("cuStreamDestroy_v2", joined)
			}
		}))
	})
	t.Run("each context has its per-thread stream", func(t *testing.T) {
		other := g.In(g.NewContext(0))
		defer g.In(0).Call("cuCtxDestroy_v2", other.Context)
		agrees(t, 10, func() {
			g.Call("cuStreamBeginCapture_v2", cuda.PerThreadStream, cuda.CaptureRelaxed)
			other.Make("cuMemAllocAsync", 10, cuda.PerThreadStream)
			g.Call("cuGraphDestroy", g.Call("cuStreamEndCapture", cuda.PerThreadStream, cuda.Out))
		})
	})
	t.Run("a failed capture takes the given graph with it", func(t *testing.T) {
		agrees(t, 0, func() {
			g.Call("cuStreamBeginCaptureToGraph", stream, g.Make("cuGraphCreate", 0), 0, 0, 0, cuda.CaptureRelaxed)
			_, _ = g.Try("cuStreamSynchronize", stream)
			_, _ = g.Try("cuStreamEndCapture", stream, cuda.Out)
		})
	})
	t.Run("a second executable frees what the first left", func(t *testing.T) {
		agrees(t, 0, func() {
			var address uintptr
			graph := g.Capture(stream, func() { address = g.Make("cuMemAllocAsync", KiB, stream) })
			for range 2 {
				exec := g.Make("cuGraphInstantiateWithFlags", graph, cuda.GraphAutoFree)
				g.Call("cuGraphLaunch", exec, stream)
				g.Call("cuStreamSynchronize", stream)
				g.Call("cuGraphExecDestroy", exec)
			}
			g.Free(address)
			g.Call("cuGraphDestroy", graph)
		})
	})
	t.Run("a kernel may launch a graph's copies", func(t *testing.T) {
		buffer, host := g.Buffer(8), g.Make("cuMemAllocHost_v2", 8)
		_, err := gpumemtest.Measure(func() {
			graph := g.Capture(stream, func() { g.Call("cuMemcpyHtoDAsync_v2", buffer, host, 8, stream) })
			launchAndDestroy(g, graph, cuda.GraphDeviceLaunch, stream, 1)
		}, gpumemtest.MaxCopied(100))
		couldNotMeasure(t, err, "a kernel may have launched a graph")
	})
}

func TestHostPoolIsPinnedMemory(t *testing.T) {
	g := cudatest.Open(t)
	if g.Driver.Symbol("cuMemGetDefaultMemPool") == 0 {
		t.Skip("the driver has no default pool on the host")
	}
	stream, where := g.Stream(), cudatest.Ref(g, &cuda.Location{Type: cuda.LocationHost})
	var pool uintptr
	g.Source.Untraced(func() { pool = g.Make("cuMemGetDefaultMemPool", where, cuda.AllocationPinned) })
	r := agrees(t, 10, func() { g.Make("cuMemAllocFromPoolAsync", 10, pool, stream) })
	equal(t, "Peak", r.Peak, 0)
	equal(t, "Pinned", r.Pinned, 10)
}

func TestGreenContexts(t *testing.T) {
	g := cudatest.OnlyReal(t)
	resource := cudatest.Ref(g, new([1024]byte))
	g.Call("cuDeviceGetDevResource", 0, resource, 1)
	newGreen := func() uintptr {
		return g.Make("cuGreenCtxCreate", g.Make("cuDevResourceGenerateDesc", resource, 1), 0, 1)
	}
	agrees(t, 0, func() {
		green := newGreen()
		address := g.In(g.Make("cuCtxFromGreenCtx", green)).Alloc(10)
		g.Call("cuGreenCtxDestroy", green)
		g.Free(address)
	})
	fails(t, measure(t, func() {
		green, other := newGreen(), g.NewContext(0)
		g.In(other).Make("cuGreenCtxStreamCreate", green, cuda.StreamNonBlocking, 0)
		g.In(0).Call("cuCtxDestroy_v2", other)
		g.Call("cuGreenCtxDestroy", green)
	}), "leaked 1 stream")
}

func TestFunctionOfTheFutureIsADoubt(t *testing.T) {
	g := cudatest.OnlySimulated(t)
	before := gpumemtest.TakeSnapshot(t)
	_, err := gpumemtest.Measure(func() { g.Make("cuMemAllocOfTheFuture", 1) })
	couldNotMeasure(t, err, "cuMemAllocOfTheFuture", "update gpumem")
	cudatest.Contains(t, gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "could not measure")
}
