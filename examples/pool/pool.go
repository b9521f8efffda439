// Package pool shows how to test code that uses a caching allocator. The driver sees
// only the pool's first request for each block, and never that one was not given back.
package pool

import (
	"errors"
	"sync"

	"github.com/gpumem/gpumem/cudaglue"
)

const blockSize = 1 << 20

// Pool hands out blocks of device memory, and keeps those that come back.
type Pool struct {
	ctx *cudaglue.Context

	mu    sync.Mutex
	idle  []cudaglue.Ptr
	inUse int64
}

// Get returns a block.
func (p *Pool) Get() (block cudaglue.Ptr, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		block, p.idle = p.idle[last], p.idle[:last]
	} else if block, err = p.ctx.Alloc(blockSize); err != nil {
		return 0, err
	}
	p.inUse++
	return block, nil
}

// Put takes a block back.
func (p *Pool) Put(block cudaglue.Ptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, block)
	p.inUse--
}

// InUse returns the number of blocks that are out.
func (p *Pool) InUse() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inUse
}

// Trim frees the idle blocks.
func (p *Pool) Trim() (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, block := range p.idle {
		err = errors.Join(err, p.ctx.Free(block))
	}
	p.idle = nil
	return err
}
