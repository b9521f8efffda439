package gpumemtest

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
)

// A Pool stands for a library's own allocator. Each block that it hands out counts like an
// allocation of the driver's, with its own line, and the slab that the block lies in is kept: that is
// a note, and a leak only if each of the last three Runs took more.
// Call its methods from the allocator's hooks, or from a wrapper. They are safe from
// any goroutine, need no CUPTI, and are harmless with no device or on a nil Pool.
type Pool struct {
	name  string
	layer ledger.Layer
}

// NewPool returns a pool, which reports show by its name. Make it before the allocator hands out a block.
func NewPool(name string) *Pool {
	return &Pool{cmp.Or(render.Line(name), "a pool"), ledger.Process().NewLayer()}
}

// Alloc records that the allocator has handed out size bytes at ptr. A null ptr of no bytes is no block.
func (p *Pool) Alloc(ptr uintptr, size int64) {
	if p == nil || ptr == 0 && size == 0 {
		return
	}
	check.CatchUp() // the slab may have come from a native thread
	if c := p.call(); size < 0 {
		ledger.Process().Misused(&c, ptr, size)
	} else {
		check.HandOut(&c, p.layer, ptr, size)
	}
}

// Free records that the block at ptr has come back. Any other ptr but 0 fails the check that it happens in.
func (p *Pool) Free(ptr uintptr) {
	if p != nil && !ledger.Process().TakeBack(p.layer, ptr, stack.MyRoot()) && ptr != 0 {
		ledger.Process().Misused(new(p.call()), ptr, 0)
	}
}

func (p *Pool) call() (c ledger.Call) {
	c.Site = stack.Caller(p.name)
	c.SetAt(c.Site)
	return c
}
