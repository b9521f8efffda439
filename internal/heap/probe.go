// Package heap measures the heap that kernels use for malloc, which no counter shows.
// A probe kernel takes blocks until it is refused, and another gives them back.
package heap

import (
	"cmp"
	_ "embed"
	"encoding/binary"
	"fmt"

	"github.com/gpumem/gpumem/internal/cuda"
)

//go:embed probe.ptx
var ptx string

// MaxSize is the largest heap that is probed.
const MaxSize = 2 << 30

const (
	threads = 4096
	warp    = 32
)

// A pass fills the heap with blocks of one size.
type pass struct{ bytes, threads uint64 }

// passes takes the bulk in large blocks, for speed, and the gaps in the smallest that
// the allocator hands out, so that one such block more or less shows. It needs many
// threads: a single one takes seconds over a large heap.
func passes(size int64) []pass {
	if size > 64<<20 {
		return []pass{{64 << 10, 1024}, {64, threads}}
	}
	return []pass{{4 << 10, 256}, {64, threads}}
}

// Reading is the state of a context's heap.
type Reading struct {
	Size int64
	Room int64 // what the probe could take: less than is free, because each block has overhead
}

// Probe is the probe's code, loaded into a context. It ends with that context if not closed.
type Probe struct {
	driver *cuda.Driver
	ctx    cuda.Context
	module uintptr
}

// Load compiles the probe. From its first reading on, the heap's size can no longer be set.
func Load(driver *cuda.Driver, ctx cuda.Context) (*Probe, error) {
	module, err := driver.LoadPTX(ctx, ptx)
	if err != nil {
		return nil, fmt.Errorf("the heap probe does not load: %w", err)
	}
	return &Probe{driver, ctx, module}, nil
}

// Close unloads the probe.
func (p *Probe) Close() error { return p.driver.Call(p.ctx, "cuModuleUnload", p.module) }

// Read waits for the context and measures its heap. Nothing else may launch meanwhile.
func (p *Probe) Read() (r Reading, err error) {
	size, err := p.driver.Get(p.ctx, "cuCtxGetLimit", cuda.Out, cuda.LimitHeap)
	if r.Size = int64(size); err == nil && r.Size > MaxSize {
		return r, fmt.Errorf("the heap is larger than the %d GiB that the probe takes on; test with a smaller one", MaxSize>>30)
	}
	if err = cmp.Or(err, p.driver.Call(p.ctx, "cuCtxSynchronize")); err != nil {
		return r, err
	}
	const stateBytes = 8 * (1 + threads)
	state, err := p.driver.Get(p.ctx, "cuMemAlloc_v2", cuda.Out, stateBytes)
	if err != nil {
		return r, err
	}
	defer func() { err = cmp.Or(err, p.driver.Call(p.ctx, "cuMemFree_v2", state)) }()
	if err = p.driver.Call(p.ctx, "cuMemsetD8_v2", state, 0, stateBytes); err != nil {
		return r, err
	}
	for _, pass := range passes(r.Size) {
		err = cmp.Or(err, p.launch("gpumem_fill", pass.threads, uint64(state), pass.bytes))
	}
	err = cmp.Or(err, p.launch("gpumem_drain", threads, uint64(state)))
	room, copyErr := p.driver.Get(p.ctx, "cuMemcpyDtoH_v2", cuda.Out, state, 8)
	r.Room = int64(room)
	return r, cmp.Or(err, copyErr)
}

func (p *Probe) launch(name string, threads uint64, args ...uint64) error {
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
	config := cuda.LaunchConfig{Grid: [3]uint32{uint32(threads / warp), 1, 1}, Block: [3]uint32{warp, 1, 1}}
	return p.driver.Launch(p.ctx, function, config, packed)
}
