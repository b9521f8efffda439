// Package pool shows how to test code that uses a caching allocator. The driver sees
// only the pool's first request for each block, and never that one was not given back.
package pool

import (
	"sync"

	"github.com/gpumem/gpumem/cudaglue"
)

const blockSize = 1 << 20

// Observer is told of each block. A *gpumemtest.Pool is one, so this package need not import that.
type Observer interface {
	Alloc(ptr uintptr, size int64)
	Free(ptr uintptr)
}

// Pool hands out blocks of device memory, and keeps those that come back.
type Pool struct {
	Context  *cudaglue.Context
	Observer Observer // may be nil

	mu   sync.Mutex
	idle []cudaglue.Ptr
}

// Get returns a block.
func (p *Pool) Get() (block cudaglue.Ptr, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		block, p.idle = p.idle[last], p.idle[:last]
	} else {
		block, err = p.Context.Alloc(blockSize)
		if err != nil {
			return 0, err
		}
	}
	if p.Observer != nil {
		p.Observer.Alloc(uintptr(block), blockSize)
	}
	return block, nil
}

// Put takes a block back.
func (p *Pool) Put(block cudaglue.Ptr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Observer != nil {
		p.Observer.Free(uintptr(block))
	}
	p.idle = append(p.idle, block)
}
