package gpumemtest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func copies(in, out, within gpumemtest.Bytes) gpumemtest.Copies {
	one := func(bytes gpumemtest.Bytes) gpumemtest.Copied {
		return gpumemtest.Copied{Calls: int(min(bytes, 1)), Bytes: bytes}
	}
	return gpumemtest.Copies{HostToDevice: one(in), DeviceToHost: one(out), DeviceToDevice: one(within)}
}

func TestEveryCopyFunctionCounts(t *testing.T) {
	g := cudatest.Open(t)
	type args = []uintptr
	stream, a, b, host := g.Stream(), g.Buffer(KiB), g.Buffer(KiB), cudatest.Ref(g, new([KiB]byte))
	pinned := g.Make("cuMemHostAlloc", KiB, 0)
	defer g.Call("cuMemFreeHost", pinned)
	shape := cudatest.Ref(g, &cuda.Array2D{Width: 64, Format: cuda.FormatFloat, Channels: 1})
	array, array2 := g.Make("cuArrayCreate_v2", shape), g.Make("cuArrayCreate_v2", shape)
	defer g.Call("cuArrayDestroy", array)
	defer g.Call("cuArrayDestroy", array2)
	rectangle := func(fromType uint32, from uintptr, toType uint32, to uintptr) uintptr {
		return cudatest.Ref(g, &cuda.Copy2D{
			SrcType: fromType, SrcHost: from, SrcDevice: from, SrcPitch: 32,
			DstType: toType, DstHost: to, DstDevice: to, DstPitch: 32, Width: 8, Height: 5,
		})
	}
	box := func(fromType uint32, from, ctx uintptr) uintptr {
		return cudatest.Ref(g, &cuda.Copy3D{
			SrcType: fromType, SrcHost: from, SrcDevice: from, SrcContext: ctx, SrcPitch: 32, SrcHeight: 5,
			DstType: cuda.MemoryDevice, DstDevice: b, DstContext: ctx, DstPitch: 32, DstHeight: 5,
			Width: 4, Height: 5, Depth: 2,
		})
	}
	const inStreamOrder = 1
	list := func(values ...uintptr) uintptr { return cudatest.Ref(g, (*[8]uintptr)(slices.Grow(values, 8)[:8])) }
	batch := func(to cuda.Operand, width uint64) uintptr {
		from := cuda.Operand{Type: cuda.OperandPointer, Handle: pinned}
		operation := cuda.BatchCopy{Src: from, Dst: to, Width: width, Height: 1, Depth: 1, Order: inStreamOrder}
		return cudatest.Ref(g, &operation)
	}
	in, out, within := copies(40, 0, 0), copies(0, 40, 0), copies(0, 0, 40)
	for _, c := range []struct {
		name string
		args args
		want gpumemtest.Copies
	}{
		{"cuMemcpyHtoD_v2", args{a, host, 40}, in},
		{"cuMemcpyDtoH_v2", args{host, a, 40}, out},
		{"cuMemcpyDtoD_v2", args{a, b, 40}, within},
		{"cuMemcpyHtoDAsync_v2", args{a, host, 40}, in},
		{"cuMemcpyDtoHAsync_v2", args{host, a, 40}, out},
		{"cuMemcpyDtoDAsync_v2", args{a, b, 40}, within},
		{"cuMemcpyPeer", args{a, g.Context, b, g.Context, 40}, within},
		{"cuMemcpyPeerAsync", args{a, g.Context, b, g.Context, 40}, within},
		{"cuMemcpy", args{a, host, 40}, in},
		{"cuMemcpy", args{pinned, a + 8, 40}, out},
		{"cuMemcpy", args{pinned, host, 40}, gpumemtest.Copies{}},
		{"cuMemcpyAsync", args{a, b, 40}, within},
		{"cuMemcpyHtoA_v2", args{array, 0, host, 40}, in},
		{"cuMemcpyAtoH_v2", args{host, array, 0, 40}, out},
		{"cuMemcpyHtoAAsync_v2", args{array, 0, pinned, 40}, in},
		{"cuMemcpyAtoHAsync_v2", args{pinned, array, 0, 40}, out},
		{"cuMemcpyDtoA_v2", args{array, 0, a, 40}, within},
		{"cuMemcpyAtoD_v2", args{a, array, 0, 40}, within},
		{"cuMemcpyAtoA_v2", args{array, 0, array2, 0, 40}, within},
		{"cuMemcpy2D_v2", args{rectangle(cuda.MemoryHost, host, cuda.MemoryDevice, a)}, in},
		{"cuMemcpy2DUnaligned_v2", args{rectangle(cuda.MemoryUnified, a, cuda.MemoryUnified, host)}, out},
		{"cuMemcpy2DAsync_v2", args{rectangle(cuda.MemoryDevice, a, cuda.MemoryUnified, b)}, within},
		{"cuMemcpy3D_v2", args{box(cuda.MemoryHost, host, 0)}, in},
		{"cuMemcpy3DAsync_v2", args{box(cuda.MemoryUnified, pinned, 0)}, in},
		{"cuMemcpy3DPeer", args{box(cuda.MemoryDevice, a, g.Context)}, within},
		{"cuMemcpy3DPeerAsync", args{box(cuda.MemoryDevice, a, g.Context)}, within},
		{
			"cuMemcpyBatchAsync_v2",
			args{list(a, pinned+512), list(pinned, b), list(40, 8), 2, list(inStreamOrder), list(0), 1},
			copies(40, 8, 0),
		},
		{"cuMemcpy3DBatchAsync_v2", args{1, batch(cuda.Operand{Type: cuda.OperandPointer, Handle: a}, 40), 0}, in},
		{"cuMemcpy3DBatchAsync_v2", args{1, batch(cuda.Operand{Type: cuda.OperandArray, Handle: array}, 10), 0}, in},
	} {
		twin, on := c.name+"_ptds", uintptr(0)
		if strings.Contains(c.name, "Async") {
			twin, on, c.args = c.name+"_ptsz", stream, append(c.args, stream)
		}
		for _, name := range []string{c.name, twin} {
			unavailable := strings.Contains(name, "Batch") &&
				(g.Driver.Symbol(name) == 0 || slices.Contains(g.Unreported, c.name))
			if unavailable {
				continue // a driver or a CUPTI before 13.0
			}
			r := measure(t, func() { g.Call(name, c.args...) })
			equal(t, "what "+name+" copied", r.Copies, c.want)
			if len(r.Streams) > 0 && name == c.name {
				equal(t, name+"'s row", r.Streams[0], gpumemtest.StreamRow{Stream: on, Copies: c.want})
			}
		}
	}
}

func TestMaxCopiedNamesTheCopyingLines(t *testing.T) {
	g := cudatest.Open(t)
	a, b, host := g.Buffer(4000), g.Buffer(4000), cudatest.Ref(g, new([1000]float32))
	var line string
	block := func() {
		g.Call("cuMemcpyHtoD_v2", a, host, 4000)
		g.Call("cuMemcpyHtoD_v2", b, host, 4000)
		g.Call("cuMemcpyDtoD_v2", a, b, 4000)
		line = nextLine()
		g.Call("cuMemcpyDtoH_v2", host, a, 4000)
	}
	r := measure(t, block, gpumemtest.MaxCopied(12000))
	passes(t, r)
	equal(t, "HostToDevice", r.Copies.HostToDevice, gpumemtest.Copied{Calls: 2, Bytes: 8000})
	equal(t, "DeviceToHost", r.Copies.DeviceToHost, gpumemtest.Copied{Calls: 1, Bytes: 4000})
	passes(t, measure(t, block, gpumemtest.MaxCopied(12000), gpumemtest.Runs(3)))
	over := measure(t, block, gpumemtest.MaxCopied(11999))
	fails(t, over, "copied 12000 B between host and device; MaxCopied is 11999 B", "cuMemcpyDtoH", line)
}

func TestCopiesThatCUPTICannotSeeAreNoPass(t *testing.T) {
	w := want{Env: []string{"GPUMEM_DEVICE=sim", "SIMCUDA_FAULT=cupti-old"}, Status: "PASS"}
	cudatest.Child(t, w, func(t *testing.T) {
		g := cudatest.Open(t)
		buffer, host := g.Buffer(8), cudatest.Ref(g, new(int64))
		upload := func() { g.Call("cuMemcpyHtoD_v2", buffer, host, 8) }
		_, err := gpumemtest.Measure(upload, gpumemtest.MaxCopied(8))
		couldNotMeasure(t, err, "does not report cuMemcpyBatchAsync_v2")
		fails(t, measure(t, upload, gpumemtest.MaxCopied(7)), "copied 8 B")
		notes(t, measure(t, upload), "does not report cuLibraryLoadData")
	})
}

func TestGraphCopiesCountAtEachLaunch(t *testing.T) {
	g := cudatest.Open(t)
	stream, buffer, pinned := g.Stream(), g.Buffer(KiB), g.Make("cuMemHostAlloc", KiB, 0)
	defer g.Call("cuMemFreeHost", pinned)
	added := func() uintptr {
		graph := g.Make("cuGraphCreate", 0)
		g.Make("cuGraphAddMemcpyNode", graph, 0, 0, cudatest.Ref(g, new(hostToDevice(g, buffer, 100))), g.Context)
		return graph
	}
	for name, build := range map[string]func() uintptr{
		"added": added,
		"captured": func() uintptr {
			return g.Capture(stream, func() { g.Call("cuMemcpyAsync", buffer, pinned, 100, stream) })
		},
		"into the graph's own memory": func() uintptr {
			return g.Capture(stream, func() {
				own := g.Make("cuMemAllocAsync", 100, stream)
				g.Call("cuMemcpyAsync", own, pinned, 100, stream)
				g.Call("cuMemFreeAsync", own, stream)
			})
		},
		"a child": func() uintptr {
			child, parent := added(), g.Make("cuGraphCreate", 0)
			defer g.Call("cuGraphDestroy", child)
			g.Make("cuGraphAddChildGraphNode", parent, 0, 0, child)
			return parent
		},
	} {
		graph := build()
		r := measure(t, func() { launchAndDestroy(g, graph, 0, stream, 3) })
		threeUploads := gpumemtest.Copies{HostToDevice: gpumemtest.Copied{Calls: 3, Bytes: 300}}
		equal(t, "what "+name+" copied", r.Copies, threeUploads)
	}
	_, err := gpumemtest.Measure(func() { launchEditedGraph(g) }, gpumemtest.MaxCopied(GiB))
	couldNotMeasure(t, err, "MaxCopied", "nodes were changed")
}
