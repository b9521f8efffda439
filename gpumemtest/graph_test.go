package gpumemtest_test

import (
	"runtime"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// launchAndDestroy instantiates a graph, launches it, and destroys both.
func launchAndDestroy(g *cudatest.GPU, graph, flags, stream uintptr, launches int) {
	exec := g.Make("cuGraphInstantiateWithFlags", graph, flags)
	for range launches {
		g.Call("cuGraphLaunch", exec, stream)
	}
	g.Call("cuStreamSynchronize", stream)
	g.Call("cuGraphExecDestroy", exec)
	g.Call("cuGraphDestroy", graph)
}

func hostToDevice(g *cudatest.GPU, to uintptr, bytes uint64) cuda.Copy3D {
	return cuda.Copy3D{
		SrcType: cuda.MemoryHost, SrcHost: cudatest.Ref(g, new([KiB]byte)), SrcPitch: bytes, SrcHeight: 1,
		DstType: cuda.MemoryDevice, DstDevice: to, DstPitch: bytes, DstHeight: 1, Width: bytes, Height: 1, Depth: 1,
	}
}

// launchEditedGraph launches a graph whose copies cannot be counted.
func launchEditedGraph(g *cudatest.GPU) {
	buffer, graph := g.Alloc(KiB), g.Make("cuGraphCreate", 0)
	node := g.Make("cuGraphAddMemcpyNode", graph, 0, 0, cudatest.Ref(g, new(hostToDevice(g, buffer, 10))), g.Context)
	g.Call("cuGraphMemcpyNodeSetParams", node, cudatest.Ref(g, new(hostToDevice(g, buffer, 20))))
	launchAndDestroy(g, graph, 0, 0, 1)
	g.Free(buffer)
}

func TestGraphAllocationsCountAtEachLaunch(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	var address uintptr
	node := func() cuda.AllocNode {
		onDevice := cuda.Placement{Type: cuda.AllocationPinned, Location: cuda.LocationDevice}
		return cuda.AllocNode{Placement: onDevice, Size: KiB}
	}
	for name, build := range map[string]func(frees bool) uintptr{
		"captured": func(frees bool) uintptr {
			return g.Capture(stream, func() {
				address = g.Make("cuMemAllocAsync", KiB, stream)
				if frees {
					g.Call("cuMemFreeAsync", address, stream)
				}
			})
		},
		"captured into a given graph": func(frees bool) uintptr {
			graph := g.Make("cuGraphCreate", 0)
			g.Call("cuStreamBeginCaptureToGraph", stream, graph, 0, 0, 0, cuda.CaptureRelaxed)
			address = g.Make("cuMemAllocAsync", KiB, stream)
			if frees {
				g.Call("cuMemFreeAsync", address, stream)
			}
			return g.Call("cuStreamEndCapture", stream, cuda.Out)
		},
		"added in mid-capture": func(frees bool) uintptr {
			return g.Capture(stream, func() {
				info := cudatest.Must(
					g.Driver.GetAll(g.Context, "cuStreamGetCaptureInfo_v2", stream, cuda.Out, 0, cuda.Out, 0, 0))
				graph, alloc := info[1], node()
				first := g.Make("cuGraphAddMemAllocNode", graph, 0, 0, cudatest.Ref(g, &alloc))
				address = alloc.Address
				if frees {
					g.Make("cuGraphAddMemFreeNode", graph, cudatest.Ref(g, &first), 1, address)
				}
			})
		},
		"captured on a stream that joined": func(frees bool) uintptr {
			side, event := g.Make("cuStreamCreate", cuda.StreamNonBlocking), g.Make("cuEventCreate", 0)
			defer g.Call("cuStreamDestroy_v2", side)
			defer g.Call("cuEventDestroy_v2", event)
			follow := func(follower, leader uintptr) {
				g.Call("cuEventRecord", event, leader)
				g.Call("cuStreamWaitEvent", follower, event, 0)
			}
			return g.Capture(stream, func() {
				follow(side, stream)
				address = g.Make("cuMemAllocAsync", KiB, side)
				if frees {
					g.Call("cuMemFreeAsync", address, side)
				}
				follow(stream, side)
			})
		},
		"added": func(frees bool) uintptr {
			graph, alloc := g.Make("cuGraphCreate", 0), node()
			first := g.Make("cuGraphAddMemAllocNode", graph, 0, 0, cudatest.Ref(g, &alloc))
			address = alloc.Address
			if frees {
				g.Make("cuGraphAddMemFreeNode", graph, cudatest.Ref(g, &first), 1, address)
			}
			return graph
		},
		"added by type": func(frees bool) uintptr {
			graph, alloc := g.Make("cuGraphCreate", 0), cuda.Node{Type: cuda.NodeAlloc}
			*cuda.At[cuda.AllocNode](&alloc.Body) = node()
			first := g.Make("cuGraphAddNode_v2", graph, 0, 0, 0, cudatest.Ref(g, &alloc))
			address = cuda.At[cuda.AllocNode](&alloc.Body).Address
			if frees {
				free := cuda.Node{Type: cuda.NodeFree, Body: [29]uintptr{address}}
				g.Make("cuGraphAddNode_v2", graph, cudatest.Ref(g, &first), 0, 1, cudatest.Ref(g, &free))
			}
			return graph
		},
	} {
		t.Run(name, func(t *testing.T) {
			balanced := measure(t, func() { launchAndDestroy(g, build(true), 0, stream, 3) })
			passes(t, balanced)
			equal(t, "Allocs", balanced.Allocs, 3)
			equal(t, "Peak", balanced.Peak, KiB)

			passes(t, measure(t, func() { launchAndDestroy(g, build(false), 0, stream, 0) }, gpumemtest.MaxAllocs(0)))
			passes(t, measure(t, func() { launchAndDestroy(g, build(false), 0, stream, 1); g.Free(address) }))

			orphan := measure(t, func() { launchAndDestroy(g, build(false), 0, stream, 1) })
			leaksOne(t, orphan, "graph memory", KiB)
			fails(t, orphan, "destroying the graph does not free it")
			g.Free(address)

			autoFreed := measure(t, func() { launchAndDestroy(g, build(false), cuda.GraphAutoFree, stream, 3) })
			leaksOne(t, autoFreed, "graph memory", KiB)
			equal(t, "Peak", autoFreed.Peak, KiB)
			g.Free(address)
		})
	}
}

func TestGraphOlderThanTheTraceIsNoPass(t *testing.T) {
	g := cudatest.Open(t)
	stream := g.Stream()
	var graph, address uintptr
	g.Source.Untraced(func() { graph = g.Capture(stream, func() { address = g.Make("cuMemAllocAsync", KiB, stream) }) })
	_, err := gpumemtest.Measure(func() { launchAndDestroy(g, graph, 0, stream, 1) })
	couldNotMeasure(t, err, "built before tracing began")
	g.Free(address)
}

func TestChecksLeaveAnotherGoroutinesCaptureIntact(t *testing.T) {
	t.Parallel()
	for _, cupti := range []string{"", "off"} {
		t.Run("GPUMEM_CUPTI="+cupti, func(t *testing.T) {
			cudatest.Child(t, want{Env: []string{"GPUMEM_CUPTI=" + cupti}, Status: "PASS"}, checkDuringCapture)
		})
	}
}

func checkDuringCapture(t *testing.T) {
	g := cudatest.Open(t)
	captured, own, kernel := g.Stream(), g.Stream(), g.Kernel(cudatest.Kernels, "nothing")
	capturer := worker(t)
	capturer(func() {
		runtime.LockOSThread()
		g.Call("cuStreamBeginCapture_v2", captured, 0)
		g.Launch(kernel, captured, 1, 1)
	})
	g.Driver.Relaxed(func() { g.Alloc(1) })
	before := gpumemtest.TakeSnapshot(t)
	passes(t, measure(t, func() { g.Launch(kernel, own, 1, 1) }))
	fails(t, measure(t, func() { g.Driver.Relaxed(func() { g.Make("cuMemAllocAsync", 64*MiB, own) }) }), "64 MiB")
	gpumemtest.Reclaim(t)
	cudatest.Contains(t, gpumemtest.Diff(before, gpumemtest.TakeSnapshot(t)), "holds more")
	capturer(func() { g.Call("cuGraphDestroy", g.Call("cuStreamEndCapture", captured, cuda.Out)) })
}
