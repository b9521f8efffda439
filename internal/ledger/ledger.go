// Package ledger turns allocations and frees into live entries, and charges them to
// scopes. It knows nothing of CUDA's ABI or of package testing, and formats nothing.
package ledger

import (
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/stack"
)

// Who is the goroutine behind a call.
type Who struct {
	Goroutine uint64
	Label     string
	Root      stack.Root
}

// Call is the circumstances of a driver call.
type Call struct {
	Who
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
	displaced map[key][]*entry
	missed    []FailedFree // the latest that matched no entry
	direct    []int64      // live bytes outside the driver's pools: the host's, then each device's
	frees     uint64

	scopes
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
	return l
}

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
	o := l.owner(c)
	e := l.spares.take()
	*e = entry{
		id: id, context: c.Context, stream: c.Stream, size: size, born: c.Tick, site: c.Site,
		origin: o.scope, overlap: o.overlap, claim: o.claim, device: int16(c.Device), warm: -1, kind: kind,
	}
	l.live[space][id] = e
	l.tally(e, size)
	for s := range o.scope.outward {
		s.uses(c.Context)
		s.usedPool = s.usedPool || kind.inPool()
		if s.warming && e.warm < 0 {
			e.warm = s.depth
		}
		if e.warm < 0 && s.counts(e.stream) {
			s.alloc(e)
		}
	}
	if o.claim == Doubted {
		o.overlap.entries.add(e)
		for s := range o.overlap.charged {
			s.allocDoubted(e)
		}
	} else if o.scope != nil {
		o.scope.hold(e)
	}
}

// Free settles the entry that had this id when the call began, if there is one.
func (l *Ledger) Free(kind Kind, id uintptr, tick uint64, root stack.Root) {
	l.mu.Lock()
	defer l.mu.Unlock()
	k := key{kindTable[kind].space, id}
	if e := l.live[k.space][id]; e != nil && e.born <= tick {
		delete(l.live[k.space], id)
		l.settle(e, root)
		return
	}
	olds := l.displaced[k]
	for i, e := range slices.Backward(olds) {
		if e.born > tick {
			continue
		}
		if l.displaced[k] = slices.Delete(olds, i, i+1); len(olds) == 1 {
			delete(l.displaced, k)
		}
		l.settle(e, root)
		return
	}
}

// FreeFailed remembers a refused free, to show it beside the leak that it may cause.
func (l *Ledger) FreeFailed(c *Call, kind Kind, id uintptr, code int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	failure := FailedFree{Site: c.Site, Code: code, id: id, tick: c.Tick}
	if e := l.live[kindTable[kind].space][id]; e != nil {
		e.failed = new(failure)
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
			delete(live, id)
			if fate == settles || e.list == nil {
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
	l.tally(e, -e.size)
	if !e.kind.OnDevice() {
		return
	}
	for s := range e.origin.outward {
		if s.depth > e.warm && s.counts(e.stream) {
			s.release(e)
		}
	}
	if e.claim == Doubted {
		for s := range e.overlap.charged {
			s.doubtedLive -= e.size
		}
	}
}

func (l *Ledger) settle(e *entry, root stack.Root) {
	l.depart(e)
	l.frees++
	if e.list != nil {
		l.credit(e, root == stack.Finalizer)
		e.unlist()
	}
	l.spares.put(e)
}

// credit tells the scopes that have yet to judge an entry how it ended.
func (l *Ledger) credit(e *entry, finalized bool) {
	holder := e.list.scope
	if holder == nil {
		for s := range e.overlap.charged {
			s.settled++
			s.usage.DoubtedFinalized = s.usage.DoubtedFinalized || finalized || s.collecting
		}
		return
	}
	for s := range holder.outward {
		s.settled++
		finalized = finalized || s.collecting
	}
	if e.keptFor(holder) {
		if !holder.warming {
			holder.earn(e)
		}
		return
	}
	for s := range holder.outward {
		if finalized && s.depth > e.warm {
			s.site(e.site).Finalized.add(e.size)
		}
	}
}

// Host stands for pinned host memory where a device is asked for.
const Host = -1

func (l *Ledger) tally(e *entry, bytes int64) {
	if e.kind.inPool() {
		return
	}
	at := 0
	if e.kind.OnDevice() {
		at = int(e.device) - Host
	}
	for len(l.direct) <= at {
		l.direct = append(l.direct, 0)
	}
	l.direct[at] += bytes
}

// Direct returns the live bytes on a device, or on the Host, that are not in the driver's pools.
func (l *Ledger) Direct(device int) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at := device - Host; at < len(l.direct) {
		return l.direct[at]
	}
	return 0
}

// Frees returns the number of entries that have been settled.
func (l *Ledger) Frees() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.frees
}

// Live returns everything that the process holds.
func (l *Ledger) Live() []Holding {
	l.mu.Lock()
	groups := grouper{}
	for _, live := range l.live {
		for _, e := range live {
			groups.add(groupKey{site: e.site, device: e.device, kind: e.kind}, e, e.size)
		}
	}
	l.mu.Unlock()
	return groups.holdings()
}
