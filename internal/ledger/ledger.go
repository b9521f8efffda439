package ledger

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/goruntime"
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
	Lazy    bool // it loads code that CUDA or one of NVIDIA's libraries needs, and the program cannot unload
	// Tick orders calls. A creation takes it on return and a free on entry, so a
	// free never matches an entry that another thread made at its address meanwhile.
	Tick   uint64
	Thread uintptr
	Time   int64 // when it was made, in Unix nanoseconds, or goruntime.Now
}

// Ledger is safe for concurrent use. Its zero value is not ready: use New.
type Ledger struct {
	// Each event changes these. Side by side, they go from one processor to the next in one piece.
	mu     sync.Mutex
	clock  uint64 // counts events, and the openings of scopes
	frees  uint64
	spares spares
	callers
	releases releases

	live      [kinds]index     // by the kind's space
	displaced map[key][]*entry // entries whose id came back before their free returned, oldest first
	unmatched []*FailedFree    // the latest that matched no entry

	held       []Held       // the host's, then each device's
	collecting int          // how many scopes are collecting garbage
	openScopes atomic.Int32 // the one field that is read without the lock

	scopes
	sharing
	places
	pools
	recording
	shrinking
}

type key struct {
	space Kind
	id    uintptr
}

// New returns an empty ledger.
func New() *Ledger {
	return &Ledger{
		displaced: map[key][]*entry{},
		scopes:    newScopes(),
		sharing:   sharing{groups: map[groupID]*group{}},
		places:    places{placed: map[*entry]span{}},
		pools:     newPools(),
		shrinking: shrinking{claims: map[uintptr]claim{}},
	}
}

// Process returns the process's ledger. Pools report to it whether or not there is a device.
var Process = sync.OnceValue(New)

// Idle reports whether no scope is open, so that copies and launches concern nobody.
func (l *Ledger) Idle() bool { return l.openScopes.Load() == 0 }

// Alloc records a new resource. A handle has size 0, unless it is Code.
func (l *Ledger) Alloc(c *Call, kind Kind, id uintptr, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	if old := l.find(kind, id); old != nil {
		l.displace(old)
	}
	e := l.newEntry(c, o, kind, id, size)
	l.live[kind.space()].add(e)
	if len(l.rooms) > 0 {
		l.chargeRooms(c, o, e)
	}
	if l.memory.built && kind.hasAddress() {
		l.memory.add(spanOf(e))
	}
}

// find returns the live entry of the driver's that has an id, or nil.
func (l *Ledger) find(kind Kind, id uintptr) *entry { return l.live[kind.space()].get(ofDriver, id) }

// displace is for an entry whose id has come back before its free has returned.
func (l *Ledger) displace(e *entry) {
	k := key{e.kind.space(), e.id}
	l.live[k.space].remove(e)
	l.leaveDevice(e)
	l.displaced[k] = append(l.displaced[k], e)
}

// newEntry makes an entry, and charges it to its owner.
func (l *Ledger) newEntry(c *Call, o ownership, kind Kind, id uintptr, size int64) *entry {
	l.clock++
	e := l.spares.take()
	e.id, e.kind, e.size = id, kind, size // in place, since a literal would be built elsewhere and then copied
	e.context, e.stream, e.device = c.Context, c.Stream, int16(c.Device)
	e.tick, e.seq = c.Tick, l.clock
	e.site, e.use = c.Site, l.useOf(c, kind)
	e.origin, e.stray, e.warmDepth = o.scope, o.stray, noWarmup
	if l.isRecording && c.Root != goruntime.TestRoot {
		if starter := l.starterOf(c.Label); starter != o.scope.wholeTest {
			e.starter = starter
		}
	}
	l.addHeld(e, 1)
	for s := range o.scope.outward {
		s.useContext(c.Context)
		s.usage.UsedPool = s.usage.UsedPool || kind.inPool()
		if s.warming && e.warmDepth == noWarmup {
			e.warmDepth = s.depth
		}
		if !kind.IsHandle() && e.countsFor(s) {
			s.countAlloc(e, l.hasUsersPools)
		}
	}
	if o.scope.isOpen() {
		o.scope.hold(e)
	}
	if e.use == known.PinnedSlab {
		l.pinnedSlabTaken(e, o)
	}
	if e.isOverhead() {
		l.markSharedOverhead(e, o.group)
		return e
	}
	if o.isUncertain() {
		l.tallyUncertain(o, workOf(e))
	}
	if o.group != nil {
		l.markShared(e, o.group)
	}
	return e
}

// workOf returns what making an entry adds to a Tally.
func workOf(e *entry) (work Tally) {
	switch {
	case e.kind == Scratch, e.kind.IsHandle():
	case e.kind.OnDevice():
		work.Allocated.add(e.size)
	default:
		work.Pinned = e.size
	}
	return work
}

// Freed is an entry that has been settled, or zero.
type Freed struct {
	Kind   Kind
	Size   int64
	Tick   uint64 // of its creation
	Device int

	seq    uint64
	origin *Scope
}

func (f *Freed) setTo(e *entry) {
	f.Kind, f.Size, f.Tick, f.Device = e.kind, e.size, e.tick, int(e.device)
	f.seq, f.origin = e.seq, e.origin
}

// WasKnown reports whether there was such an entry.
func (f Freed) WasKnown() bool { return f.seq != 0 }

// Free settles the entry that had this id when the call began, if there is one, and returns it.
// root is that of the goroutine which frees it.
func (l *Ledger) Free(kind Kind, id uintptr, tick uint64, root goruntime.Root) (freed Freed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.takeEntry(kind, id, tick); e != nil {
		freed.setTo(e)
		l.settle(e, root)
	}
	return freed
}

// takeEntry begins a free. It takes the newest entry of this id that is no newer than tick out of the index.
// It returns nil if there is none.
func (l *Ledger) takeEntry(kind Kind, id uintptr, tick uint64) *entry {
	if kind == Stream {
		l.streamEnded(id)
	}
	live := &l.live[kind.space()]
	if e := live.get(ofDriver, id); e != nil && e.tick <= tick {
		live.remove(e)
		return e
	}
	k := key{kind.space(), id}
	for _, e := range slices.Backward(l.displaced[k]) {
		if e.tick <= tick {
			removeFrom(l.displaced, k, e)
			return e
		}
	}
	return nil
}

// HasStream reports whether a handle is a live stream that was made under the trace.
func (l *Ledger) HasStream(handle uintptr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.find(Stream, handle) != nil
}

// SizeOf returns the bytes of the live entry with this id, or 0.
func (l *Ledger) SizeOf(kind Kind, id uintptr) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if e := l.find(kind, id); e != nil {
		return e.size
	}
	return 0
}

// Teardown records the end of a call's context. Its handles are settled. Its memory leaves
// the device but keeps its entries, or closing the context would hide every leak.
func (l *Ledger) Teardown(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	var memory []*entry
	for space := range l.live {
		for e := range l.live[space].all {
			fate := kindTable[e.kind].fate
			if e.context != c.Context || fate == outlives {
				continue
			}
			l.live[space].remove(e)
			if e.kind == Stream {
				l.streamEnded(e.id)
			}
			if fate == staysALeak {
				memory = append(memory, e)
			} else {
				l.settle(e, c.Root)
			}
		}
	}
	l.noteLost(c, memory, o)
	for _, e := range memory {
		var freed Freed
		freed.setTo(e)
		l.makeRoom(o, freed)
		l.tearDown(e, c.Root)
	}
}

// tearDown is for memory that is in no index any more, and went without being freed.
func (l *Ledger) tearDown(e *entry, root goruntime.Root) {
	// The command judges at the end whatever a test made, unless a check has done so.
	isRecorded := l.isRecording && !e.judged && !e.isOverhead() && (e.origin.wholeTest != nil || e.shared != nil)
	if e.list == nil && e.shared == nil && !isRecorded {
		l.settle(e, root)
		return
	}
	l.leaveDevice(e)
	e.tornDown = true
	if isRecorded {
		l.tornDown = append(l.tornDown, e)
	}
}

// leaveDevice takes an entry's bytes out of the figures, once.
func (l *Ledger) leaveDevice(e *entry) {
	if e.offDevice {
		return
	}
	e.offDevice = true
	l.addHeld(e, -1)
	if e.kind.IsHandle() {
		return
	}
	l.clock++
	l.slabEnded(e)
	if len(l.rooms) > 0 {
		l.refundRooms(e)
	}
	for s := range e.origin.outward {
		if e.countsFor(s) {
			s.countFree(e, l.clock, l.hasUsersPools)
		}
	}
}

// settle ends an entry that is in no index any more, and recycles it.
func (l *Ledger) settle(e *entry, root goruntime.Root) {
	l.leaveDevice(e)
	l.frees++
	l.reportFree(e, root == goruntime.FinalizerRoot)
	if l.isRecording {
		l.noteEvicted(e, root)
	}
	e.unlist()
	if e.shared != nil {
		l.unmarkShared(e)
	}
	if e.kind == Stream || e.kind == Context {
		l.handleEnded(e)
	}
	if len(l.placed) > 0 {
		delete(l.placed, e)
	}
	l.spares.put(e)
}

// Frees returns a number that grows whenever an entry is settled.
func (l *Ledger) Frees() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.frees
}

// without searches from the end, where the one that goes nearly always is.
func without[V comparable](list []V, unwanted V) []V {
	for i, v := range slices.Backward(list) {
		if v == unwanted {
			return slices.Delete(list, i, i+1)
		}
	}
	return list
}

// removeFrom takes a value out of its key's list, and drops a list that is then empty.
func removeFrom[K, V comparable](index map[K][]V, key K, v V) {
	index[key] = without(index[key], v)
	if len(index[key]) == 0 {
		delete(index, key)
	}
}
