package probe

import (
	"cmp"
	_ "embed"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
)

//go:embed heap.ptx
var ptx string

// MaxHeap is the largest heap that is probed.
const MaxHeap = 2 << 30

const (
	maxThreads = 4096
	warpSize   = 32
)

// The probe takes the bulk of the heap in large blocks, for speed, and the gaps in the smallest
// that the allocator hands out, so that one such block more or less shows. It needs many threads
// for both, and large blocks that grow with the heap: otherwise a large heap takes seconds.
const smallBlock = 64

// bulkPass returns the size of the large blocks for a heap, and how many threads take them.
func bulkPass(size int64) (bytes, threads uint64) {
	if size > 64<<20 {
		return uint64(size >> 14), 1024
	}
	return 4 << 10, 256
}

// HeapReading is the state of a context's heap.
type HeapReading struct {
	Size int64
	Room int64 // what the probe could take: an estimate of what is free
}

// Heap is the probe's code, loaded into a context. It ends with that context if not closed.
type Heap struct {
	driver *cuda.Driver
	ctx    cuda.Context
	module uintptr
	pitch  uint64 // of the large blocks; fixed by the first reading, so that readings compare
}

// LoadHeap compiles the probe. From its first reading on, the heap's size can no longer be set.
func LoadHeap(driver *cuda.Driver, ctx cuda.Context) (*Heap, error) {
	module, err := driver.LoadPTX(ctx, ptx)
	if err != nil {
		return nil, fmt.Errorf("the heap probe does not load: %w", err)
	}
	return &Heap{driver: driver, ctx: ctx, module: module}, nil
}

// Close unloads the probe.
func (p *Heap) Close() error { return p.driver.Call(p.ctx, "cuModuleUnload", p.module) }

// Read waits for the context and measures its heap. Nothing else may launch meanwhile.
func (p *Heap) Read() (HeapReading, *doubt.Doubt) {
	size, err := p.driver.Get(p.ctx, "cuCtxGetLimit", cuda.Out, cuda.LimitHeap)
	if err == nil && size > MaxHeap {
		return HeapReading{}, &doubt.Doubt{Cause: doubt.HeapTooLarge, Bound: MaxHeap >> 30}
	}
	r, probeErr := p.read(int64(size))
	return r, doubt.If(doubt.Failed, cmp.Or(err, probeErr))
}

func (p *Heap) read(size int64) (r HeapReading, err error) {
	r.Size = size
	if err := p.driver.Call(p.ctx, "cuCtxSynchronize"); err != nil {
		return r, err
	}
	// The kernels' state is the bytes taken so far, and then for each thread the last block that it took.
	const stateBytes = 8 * (1 + maxThreads)
	state, err := p.driver.Get(p.ctx, "cuMemAlloc_v2", cuda.Out, stateBytes)
	if err != nil {
		return r, err
	}
	defer func() { err = cmp.Or(err, p.driver.Call(p.ctx, "cuMemFree_v2", state)) }()
	if err := p.driver.Call(p.ctx, "cuMemsetD8_v2", state, 0, stateBytes); err != nil {
		return r, err
	}
	var pins cuda.Pins
	defer pins.Release()
	fill := func(bytes, threads uint64) (taken uint64, blocks []uint64) {
		words := make([]uint64, 1+threads)
		launchErr := p.launch("gpumem_fill", threads, uint64(state), bytes)
		copyErr := p.driver.Call(p.ctx, "cuMemcpyDtoH_v2", cuda.PinSlice(&pins, words), state, cuda.SizeOf(words))
		err = cmp.Or(err, launchErr, copyErr)
		return words[0], words[1:]
	}
	largeBlock, bulkThreads := bulkPass(r.Size)
	inLarge, addresses := fill(largeBlock, bulkThreads)
	inAll, _ := fill(smallBlock, maxThreads)
	largeCount := inLarge / largeBlock
	inSmall := inAll - inLarge
	if p.pitch == 0 {
		p.pitch = pitch(addresses, largeBlock, largeCount, uint64(r.Size))
	}
	r.Room = int64(largeCount*p.pitch + inSmall)
	// The blocks go back even after an error, or the heap would stay full.
	drainErr := p.launch("gpumem_drain", maxThreads, uint64(state))
	waitErr := p.driver.Call(p.ctx, "cuCtxSynchronize")
	return r, cmp.Or(err, drainErr, waitErr)
}

// pitch returns how much of the heap each of count blocks really takes, given some of their addresses.
// The allocator rounds a large block up by as much as 60%. Counted at its own size, one that a
// leak had displaced would be worth less than the small blocks that fit in its place.
func pitch(addresses []uint64, bytes, count, heap uint64) uint64 {
	addresses = slices.Sorted(slices.Values(addresses))
	addresses = slices.DeleteFunc(addresses, func(address uint64) bool { return address == 0 })
	if len(addresses) < 2 {
		return bytes
	}
	least := heap / count
	for i, address := range addresses[1:] {
		least = min(least, address-addresses[i])
	}
	return least
}

func (p *Heap) launch(name string, threads uint64, args ...uint64) error {
	var pins cuda.Pins
	defer pins.Release()
	function, err := p.driver.Get(p.ctx, "cuModuleGetFunction", cuda.Out, p.module, pins.String(name))
	if err != nil {
		return err
	}
	var packed []byte
	for _, arg := range args {
		packed = binary.NativeEndian.AppendUint64(packed, arg)
	}
	config := cuda.LaunchConfig{Grid: [3]uint32{uint32(threads / warpSize), 1, 1}, Block: [3]uint32{warpSize, 1, 1}}
	return p.driver.Launch(p.ctx, function, config, packed)
}
