package ledger

import "github.com/gpumem/gpumem/internal/known"

// The stack of an allocation beneath a known library says what it is for. From
// that the ledger learns whether the library's pool is on, and so hides its tensors.

// PoolState is what the ledger has seen of a known library's pool.
type PoolState struct {
	On           bool // it held a slab while the scope was open
	Off          bool // a tensor has come straight from the driver
	TookMemory   bool // on a device, of any use
	Reported     bool // a user's Layer has handed out blocks of its slabs
	Hooked       bool // a HookedPool has
	Used         bool // a HookedPool handed out device memory, not as overhead, while the scope was open
	UsedNatively bool // and did so on a native thread

	slabs                                   int
	lastSlabEnd, lastBlock, lastNativeBlock uint64 // by the ledger's clock
}

// useOf says what a new entry is for, as far as its site tells, and notes what that shows of a library's pool.
func (l *Ledger) useOf(c *Call, kind Kind) known.Use {
	site := c.Site
	madeSlabs := len(l.slabSites) > 0 && l.slabSites[site]
	switch {
	case c.Lazy:
		return known.Code
	case madeSlabs && site.Uses.Device != known.Slab:
		return known.Slab
	case site.Library == nil:
		return known.Ordinary
	case kind.IsHandle():
		return site.Uses.Handle
	case !kind.OnDevice():
		return site.Uses.Pinned
	}
	pool := l.poolOf(site.Library)
	pool.TookMemory = true
	pool.Off = pool.Off || site.Uses.Device == known.Tensor
	if site.Uses.Device == known.Slab {
		pool.slabs++
	}
	return site.Uses.Device
}

func (l *Ledger) poolOf(library *known.Library) *PoolState {
	if l.libraries[library] == nil {
		l.libraries[library] = new(PoolState)
	}
	return l.libraries[library]
}

// isLibrarySlab reports whether an entry is a slab of a known library's pool on a device.
func isLibrarySlab(e *entry) bool { return e.site.Uses.Device == known.Slab && e.kind.OnDevice() }

func (l *Ledger) slabEnded(e *entry) {
	if e.use == known.PinnedSlab {
		delete(l.pinnedSlabs, e)
	}
	if isLibrarySlab(e) {
		pool := l.poolOf(e.site.Library)
		pool.slabs--
		pool.lastSlabEnd = l.clock
	}
}

// blocksStandFor reports whether an entry is a slab whose blocks the ledger is told of.
func (l *Ledger) blocksStandFor(e *entry) bool {
	if e.use != known.Slab || e.site.Uses.Device != known.Slab {
		return e.use == known.Slab // only a block has shown that it is one
	}
	pool := l.poolOf(e.site.Library)
	return pool.Reported || pool.Hooked
}

// poolStates has the key nil too, which is Reported if there are blocks in slabs that the ledger does not know.
func (l *Ledger) poolStates(s *Scope) map[*known.Library]PoolState {
	if len(l.libraries)+len(l.unplaced) == 0 {
		return nil
	}
	states := map[*known.Library]PoolState{nil: {Reported: len(l.unplaced) > 0}}
	for library, pool := range l.libraries {
		state := *pool
		state.On = pool.slabs > 0 || pool.lastSlabEnd > s.start
		state.Used = pool.lastBlock > s.start
		state.UsedNatively = pool.lastNativeBlock > s.start
		states[library] = state
	}
	return states
}
