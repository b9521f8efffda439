// Package ledger turns allocations and frees into live entries, and charges them to
// scopes. It knows nothing of CUDA's ABI or of package testing, and formats nothing.
package ledger

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// Call is the circumstances of a driver call.
type Call struct {
	stack.Who
	Site    *stack.Site
	Context uintptr
	Stream  uintptr // 0 for none or the default
	Device  int
	Placed  bool // Device is certain, whichever device the stream is on
	// Tick orders calls. A creation takes it on return and a free on entry, so a
	// free never matches an entry that another thread made at its address meanwhile.
	Tick uint64
}

// Ledger is safe for concurrent use. Its zero value is not ready: use New.
type Ledger struct {
	mu     eagerMutex
	live   [kinds]map[uintptr]*entry
	spares spares
	// displaced holds entries whose id came back before their free returned.
	displaced  map[key][]*entry
	missed     []*FailedFree // the latest that matched no entry
	held       []Held        // the host's, then each device's
	frees      uint64
	clock      uint64 // counts events and openings
	collecting int

	scopes
	strays
	places
	pools
	active atomic.Int32
}

type key struct {
	space Kind
	id    uintptr
}

// FailedFree is a free that the driver refused.
type FailedFree struct {
	Site *stack.Site
	Code int
	id   uintptr
	tick uint64
}

const maxMissed = 64

// New returns an empty ledger.
func New() *Ledger {
	l := &Ledger{displaced: map[key][]*entry{}}
	for k := range l.live {
		l.live[k] = map[uintptr]*entry{}
	}
	l.byLabel = map[string]*Scope{}
	l.byGoroutine = map[uint64][]*Scope{}
	l.byStream = map[uintptr][]*Scope{}
	l.root = &Scope{label: "0"}
	l.root.jump = l.root
	l.groups, l.placed = map[groupID]*strayGroup{}, map[*entry]span{}
	l.pools = pools{
		blocks: map[blockKey]*entry{}, doubled: map[blockKey][]*entry{}, slabSites: map[*stack.Site]bool{},
		unplaced: map[uintptr]bool{}, libraries: map[*known.Library]*PoolState{},
	}
	return l
}

// Process returns the process's ledger. Pools report to it whether or not there is a device.
var Process = sync.OnceValue(New)

// Idle reports whether no scope is open, so that copies and launches concern nobody.
func (l *Ledger) Idle() bool { return l.active.Load() == 0 }

// Alloc records a new resource. A handle has size 0.
func (l *Ledger) Alloc(c *Call, kind Kind, id uintptr, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	space := kindTable[kind].space
	if old := l.live[space][id]; old != nil {
		l.depart(old)
		l.displaced[key{space, id}] = append(l.displaced[key{space, id}], old)
	}
	e := l.enter(c, kind, id, size)
	if l.live[space][id] = e; space == Plain || space == Registered {
		l.memory.add(spanOf(e))
	}
}

func (l *Ledger) enter(c *Call, kind Kind, id uintptr, size int64) *entry {
	o := l.owner(c)
	l.clock++
	e := l.spares.take()
	*e = entry{
		id: id, context: c.Context, stream: c.Stream, size: size, born: c.Tick, seq: l.clock, site: c.Site,
		origin: o.scope, isStray: o.stray, device: int16(c.Device), warm: -1, kind: kind, use: l.useOf(c.Site, kind),
	}
	l.tally(e, 1)
	for s := range o.scope.outward {
		s.uses(c.Context)
		s.usage.UsedPool = s.usage.UsedPool || kind.inPool()
		if s.warming && e.warm < 0 {
			e.warm = s.depth
		}
		if !kind.IsHandle() && e.countsFor(s) {
			s.alloc(e, l.layers > 0)
		}
	}
	if o.scope.state != nil {
		o.scope.hold(e)
	}
	if (o.loose || o.group != nil) && kind.OnDevice() && !e.noted() {
		l.tallyStray(o, Tally{Allocated: Amount{1, size}})
	}
	if o.group != nil && !e.noted() {
		l.addStray(e, o.group)
	}
	return e
}

// Freed is an entry that has been settled, or zero.
type Freed struct {
	Kind Kind
	Size int64
	Tick uint64 // of its creation
}

// Free settles the entry that had this id when the call began, if there is one, and returns it.
func (l *Ledger) Free(kind Kind, id uintptr, tick uint64, root stack.Root) (freed Freed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := key{kindTable[kind].space, id}
	if kind == Stream {
		l.streamEnded(id)
	}
	if e := l.live[k.space][id]; e != nil && e.born <= tick {
		delete(l.live[k.space], id)
		freed = Freed{e.kind, e.size, e.born}
		l.settle(e, root)
		return freed
	}
	olds := l.displaced[k]
	for i, e := range slices.Backward(olds) {
		if e.born > tick {
			continue
		}
		if l.displaced[k] = slices.Delete(olds, i, i+1); len(olds) == 1 {
			delete(l.displaced, k)
		}
		freed = Freed{e.kind, e.size, e.born}
		l.settle(e, root)
		return freed
	}
	return freed
}

func (l *Ledger) streamEnded(handle uintptr) {
	l.clock++
	for _, s := range l.byStream[handle] {
		*s.name(handle) = namedStream{handle, l.clock, true}
	}
	delete(l.byStream, handle)
}

// HasStream reports whether a handle is a live stream that was made under the trace.
func (l *Ledger) HasStream(handle uintptr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.live[Stream][handle] != nil
}

// FreeFailed remembers a refused free, to show it beside the leak that it may cause.
func (l *Ledger) FreeFailed(c *Call, kind Kind, id uintptr, code int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	failure := &FailedFree{Site: c.Site, Code: code, id: id, tick: c.Tick}
	if e := l.live[kindTable[kind].space][id]; e != nil {
		e.failed = failure
		return
	}
	if len(l.missed) == maxMissed {
		l.missed = slices.Delete(l.missed, 0, 1)
	}
	l.missed = append(l.missed, failure)
}

// Teardown records the end of a context. Its memory leaves the device but stays a leak.
func (l *Ledger) Teardown(context uintptr, root stack.Root) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, live := range l.live {
		for id, e := range live {
			fate := kindTable[e.kind].fate
			if e.context != context || fate == outlives {
				continue
			}
			if delete(live, id); e.kind == Stream {
				l.streamEnded(id)
			}
			if fate == settles || e.list == nil && e.stray == nil {
				l.settle(e, root)
			} else {
				l.depart(e)
				e.torn = true
			}
		}
	}
}

// depart takes an entry's bytes off the device.
func (l *Ledger) depart(e *entry) {
	if e.gone {
		return
	}
	e.gone = true
	l.tally(e, -1)
	if !e.kind.OnDevice() {
		return
	}
	l.clock++
	l.slabEnded(e)
	for s := range e.origin.outward {
		if e.countsFor(s) {
			s.release(e, l.layers > 0)
		}
	}
}

func (l *Ledger) settle(e *entry, root stack.Root) {
	l.depart(e)
	l.frees++
	l.credit(e, root == stack.Finalizer)
	if e.unlist(); e.stray != nil {
		l.dropStray(e)
	}
	if e.kind == Stream || e.kind == Context {
		l.handleEnded(e)
	}
	if len(l.placed) > 0 {
		delete(l.placed, e)
	}
	l.spares.put(e)
}

// Frees returns the number of entries that have been settled.
func (l *Ledger) Frees() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.frees
}

// Live returns everything that the process holds, less the slabs of pools that report their blocks.
func (l *Ledger) Live() []Holding {
	l.mu.Lock()
	groups := grouper{}
	add := func(e *entry) {
		if e.use != known.Slab || e.site.DeviceUse == known.Slab && !l.library(e.site).Reported {
			groups.add(groupKey{site: e.site, device: e.device, kind: e.kind}, e, e.size)
		}
	}
	for _, live := range l.live {
		for _, e := range live {
			add(e)
		}
	}
	for key, e := range l.blocks {
		for _, e := range append(l.doubled[key], e) {
			add(e)
		}
	}
	l.mu.Unlock()
	return Alike(groups.holdings())
}
