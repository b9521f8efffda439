package gpumemtest_test

import (
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// placement returns properties for cuMemCreate or cuMemPoolCreate.
func placement(g *cudatest.GPU, device int32) uintptr {
	return cudatest.Ref(g, &struct {
		cuda.Placement
		_ [16]uint64
	}{Placement: cuda.Placement{Type: cuda.AllocationPinned, Location: cuda.LocationDevice, Device: device}})
}

func TestEveryKindLeaksUntilItIsFreed(t *testing.T) {
	g := cudatest.Open(t)
	type args = []uintptr
	stream, ptx := g.Stream(), g.String(cudatest.Kernels)
	pool, graph := g.Make("cuMemPoolCreate", placement(g, 0)), g.Make("cuGraphCreate", 0)
	defer g.Call("cuMemPoolDestroy", pool)
	defer g.Call("cuGraphDestroy", graph)
	flat := cudatest.Ref(g, &cuda.Array2D{Width: 64, Height: 32, Format: cuda.FormatFloat, Channels: 2})
	box := cudatest.Ref(g, &cuda.Array3D{Width: 16, Height: 8, Depth: 4, Format: cuda.FormatUint16, Channels: 1})
	square := cudatest.Ref(g, &cuda.Array3D{Width: 16, Height: 16, Format: cuda.FormatUint8, Channels: 4})
	for _, c := range []struct {
		make     string
		args     args
		free     string
		freeArgs args
		kind     string
		bytes    gpumemtest.Bytes
	}{
		{"cuMemAlloc_v2", args{10}, "cuMemFree_v2", nil, "device", 10},
		{"cuMemAlloc_v2", args{10}, "cuMemFreeAsync", args{stream}, "device", 10},
		{"cuMemAllocManaged", args{10, 1}, "cuMemFree_v2", nil, "managed", 10},
		{"cuMemAllocPitch_v2", args{cuda.Out, 100, 3, 4}, "cuMemFree_v2", nil, "device", 3 * 512},
		{"cuMemAllocAsync", args{10, stream}, "cuMemFreeAsync", args{stream}, "pool memory", 10},
		{"cuMemAllocAsync", args{10, 0}, "cuMemFree_v2", nil, "pool memory", 10},
		{"cuMemAllocAsync_ptsz", args{10, stream}, "cuMemFreeAsync_ptsz", args{stream}, "pool memory", 10},
		{"cuMemAllocFromPoolAsync", args{10, pool, stream}, "cuMemFreeAsync", args{stream}, "pool memory", 10},
		{"cuMemAllocFromPoolAsync_ptsz", args{10, pool, 0}, "cuMemFreeAsync_ptsz", args{0}, "pool memory", 10},
		{"cuMemAllocHost_v2", args{10}, "cuMemFreeHost", nil, "pinned", 10},
		{"cuMemHostAlloc", args{10, 0}, "cuMemFreeHost", nil, "pinned", 10},
		{"cuArrayCreate_v2", args{flat}, "cuArrayDestroy", nil, "array", 64 * 32 * 8},
		{"cuArray3DCreate_v2", args{box}, "cuArrayDestroy", nil, "array", 16 * 8 * 4 * 2},
		{"cuMipmappedArrayCreate", args{square, 3}, "cuMipmappedArrayDestroy", nil, "array", (256 + 64 + 16) * 4},
		{"cuMemCreate", args{2 * MiB, placement(g, 0), 0}, "cuMemRelease", nil, "virtual", 2 * MiB},
		{"cuMemAddressReserve", args{2 * MiB, 0, 0, 0}, "cuMemAddressFree", args{2 * MiB}, "address range", 0},
		{"cuMemPoolCreate", args{placement(g, 0)}, "cuMemPoolDestroy", nil, "pool", 0},
		{"cuStreamCreate", args{0}, "cuStreamDestroy_v2", nil, "stream", 0},
		{"cuStreamCreateWithPriority", args{0, 0}, "cuStreamDestroy_v2", nil, "stream", 0},
		{"cuEventCreate", args{0}, "cuEventDestroy_v2", nil, "event", 0},
		{"cuModuleLoadData", args{ptx}, "cuModuleUnload", nil, "module", 0},
		{"cuModuleLoadDataEx", args{ptx, 0, 0, 0}, "cuModuleUnload", nil, "module", 0},
		{"cuLibraryLoadData", args{ptx, 0, 0, 0, 0, 0, 0}, "cuLibraryUnload", nil, "module", 0},
		{"cuGraphCreate", args{0}, "cuGraphDestroy", nil, "graph", 0},
		{"cuGraphClone", args{graph}, "cuGraphDestroy", nil, "graph", 0},
		{"cuGraphInstantiateWithFlags", args{graph, 0}, "cuGraphExecDestroy", nil, "graph executable", 0},
	} {
		t.Run(c.make+" and "+c.free, func(t *testing.T) {
			if c.kind == "managed" {
				cudatest.OnlySimulated(t)
			}
			free := func(handle uintptr) { g.Call(c.free, append(args{handle}, c.freeArgs...)...) }
			clean := measure(t, func() { free(g.Make(c.make, c.args...)) })
			passes(t, clean)
			equal(t, "what was allocated or pinned", clean.Allocated+clean.Pinned, c.bytes)
			equal(t, "Pinned > 0", clean.Pinned > 0, c.kind == "pinned")
			var handle uintptr
			leaksOne(t, measure(t, func() { handle = g.Make(c.make, c.args...) }), c.kind, c.bytes)
			free(handle)
		})
	}
}

func leaksOne(t *testing.T, r gpumemtest.Report, kind string, bytes gpumemtest.Bytes) {
	t.Helper()
	fails(t, r, "gpumem: leaked")
	justThat := len(r.Leaks) == 1 && r.Leaks[0].Kind == kind && r.Leaks[0].Bytes == bytes && r.Leaks[0].Count == 1
	if !justThat || r.Leaked != bytes {
		t.Errorf("the leaks are %+v, want one of kind %q and %v", r.Leaks, kind, bytes)
	}
}

func TestRegisteredMemory(t *testing.T) {
	g := cudatest.Open(t)
	host := cudatest.Ref(g, new([64 * KiB]byte))
	register := func() { g.Call("cuMemHostRegister_v2", host, 64*KiB, 0) }
	passes(t, measure(t, func() { register(); g.Call("cuMemHostUnregister", host) }))
	leaksOne(t, measure(t, register), "registered", 64*KiB)
	g.Call("cuMemHostUnregister", host)
}

func TestContextIsAHandle(t *testing.T) {
	g := cudatest.Open(t)
	var ctx uintptr
	leaksOne(t, measure(t, func() { ctx = g.NewContext(0) }), "context", 0)
	g.In(0).Call("cuCtxDestroy_v2", ctx)
}

func TestGreenContextIsAHandle(t *testing.T) {
	g := cudatest.OnlyReal(t)
	const processors, withDefaultStream = 1, 1
	resource := cudatest.Ref(g, new([64]uint64))
	g.Call("cuDeviceGetDevResource", 0, resource, processors)
	create := func() uintptr {
		return g.Make("cuGreenCtxCreate", g.Make("cuDevResourceGenerateDesc", resource, 1), 0, withDefaultStream)
	}
	passes(t, measure(t, func() {
		green := create()
		inside := g.In(g.Make("cuCtxFromGreenCtx", green))
		inside.Free(inside.Alloc(1))
		g.Call("cuStreamDestroy_v2", g.Make("cuGreenCtxStreamCreate", green, cuda.StreamNonBlocking, 0))
		g.Call("cuGreenCtxDestroy", green)
	}))
	var green uintptr
	leaksOne(t, measure(t, func() { green = create() }), "context", 0)
	g.Call("cuGreenCtxDestroy", green)
}

func TestAsyncMemoryOutlivesItsContext(t *testing.T) {
	g := cudatest.Open(t)
	passes(t, measure(t, func() {
		own := g.In(g.NewContext(0))
		address := own.Make("cuMemAllocAsync", 10, 0)
		own.Call("cuCtxSynchronize")
		g.In(0).Call("cuCtxDestroy_v2", own.Context)
		g.Free(address)
	}))
}

func TestHandleMadeOnEachCall(t *testing.T) {
	g := cudatest.Open(t)
	fails(t, measure(t, func() { g.Stream() }), "leaked 1 stream", "cuStreamCreate")
	loadModule := func() { g.Kernel(cudatest.Kernels, "add") }
	fails(t, measure(t, loadModule, gpumemtest.Runs(4)), "leaked 4 modules", "grows every run")
}

func TestVirtualMemoryLivesWhileMappedOrHeld(t *testing.T) {
	g := cudatest.Open(t)
	const size = 2 * MiB
	base := g.Make("cuMemAddressReserve", size, 0, 0, 0)
	defer g.Call("cuMemAddressFree", base, size)
	var block uintptr
	steps := map[rune]func(){
		'c': func() { block = g.Make("cuMemCreate", size, placement(g, 0), 0) },
		'm': func() { g.Call("cuMemMap", base, size, 0, block, 0) },
		'u': func() { g.Call("cuMemUnmap", base, size) },
		'h': func() { block = g.Make("cuMemRetainAllocationHandle", base) },
		'r': func() { g.Call("cuMemRelease", block) },
	}
	take := func(order string) {
		for _, step := range order {
			steps[step]()
		}
	}
	for _, order := range []string{"cr", "cmur", "cmru", "cmumru", "cmhrur", "cmrhur"} {
		t.Run(order, func(t *testing.T) {
			passes(t, measure(t, func() { take(order) }))
			last := len(order) - 1
			leaksOne(t, measure(t, func() { take(order[:last]) }), "virtual", size)
			take(order[last:])
		})
	}
}

func TestOneUnmapEndsSeveralBlocks(t *testing.T) {
	g := cudatest.Open(t)
	const size = 2 * MiB
	base := g.Make("cuMemAddressReserve", 2*size, 0, 0, 0)
	defer g.Call("cuMemAddressFree", base, 2*size)
	block := func(unmapped uintptr) func() {
		return func() {
			for i := range uintptr(2) {
				handle := g.Make("cuMemCreate", size, placement(g, 0), 0)
				g.Call("cuMemMap", base+i*size, size, 0, handle, 0)
				g.Call("cuMemRelease", handle)
			}
			g.Call("cuMemUnmap", base, unmapped)
		}
	}
	passes(t, measure(t, block(2*size)))
	leaksOne(t, measure(t, block(size)), "virtual", size)
	g.Call("cuMemUnmap", base+size, size)
}

func TestEachDeviceIsNamed(t *testing.T) {
	cudatest.Child(t, want{Env: []string{"GPUMEM_DEVICE=sim"}, Status: "PASS"}, func(t *testing.T) {
		g := cudatest.Open(t)
		gpumemtest.TakeSnapshot(t)
		gpumemtest.Reclaim(t)
		active := g.Call("cuDevicePrimaryCtxGetState", 1, cudatest.Ref(g, new(int32)), cuda.Out)
		equal(t, "whether device 1 is active", active, 0)
		second := g.In(g.Make("cuDevicePrimaryCtxRetain", 1))
		stream := second.Stream()
		r := measure(t, func() {
			g.Alloc(1)
			second.Alloc(2)
			g.Make("cuMemAllocAsync", 4, stream)
			g.Make("cuMemCreate", 2*MiB, placement(g, 1), 0)
		})
		fails(t, r, "on device 0 (simulated) and device 1 (simulated)")
		devices := ""
		for _, leak := range r.Leaks {
			devices += fmt.Sprint(leak.Device)
		}
		equal(t, "the devices, largest leak first", devices, "1110")
	})
}
