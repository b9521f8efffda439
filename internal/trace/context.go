package trace

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
)

// context is what we know of one of the driver's contexts.
type context struct {
	device    int
	birth     uint64 // tells it from earlier contexts with the same handle
	ended     bool
	announced bool         // a notice told of its creation, so one will tell of its end
	green     atomic.Bool  // it stands for a green context, whose resources are the primary one's
	primary   atomic.Bool  // a retain has started it
	unclaimed atomic.Bool  // it is new, and no report has it yet
	stackSet  atomic.Int64 // the stack limit that the program last set
}

// contexts is the Tracer's state for this file.
type contexts struct {
	contextSet   atomic.Pointer[contextSet] // read at every event, so copied on write
	births       atomic.Uint64
	greenDevices map[uintptr]int // by the handle of a green context
}

// contextSet never changes. Most programs use one context, so the newest live one is found without the map.
type contextSet struct {
	byHandle     map[uintptr]*context
	newestHandle uintptr
	newest       *context // or nil
}

func newContexts() contexts { return contexts{greenDevices: map[uintptr]int{}} }

// knownContexts includes those that have ended. The caller must not change the map.
func (t *Tracer) knownContexts() map[uintptr]*context {
	if set := t.contextSet.Load(); set != nil {
		return set.byHandle
	}
	return nil
}

// liveContexts returns the live contexts that the tracer knows.
func (t *Tracer) liveContexts() (handles []uintptr) {
	for handle, c := range t.knownContexts() {
		if !c.ended {
			handles = append(handles, handle)
		}
	}
	slices.Sort(handles)
	return handles
}

// changeContexts runs change under t.mu, on a copy of the map that then replaces it.
func (t *Tracer) changeContexts(change func(map[uintptr]*context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := &contextSet{byHandle: map[uintptr]*context{}}
	maps.Copy(next.byHandle, t.knownContexts())
	change(next.byHandle)
	for handle, c := range next.byHandle {
		if !c.ended && (next.newest == nil || c.birth > next.newest.birth) {
			next.newestHandle, next.newest = handle, c
		}
	}
	t.contextSet.Store(next)
}

// newContext describes a call's context, and fills in the call's device. It returns nil if CUPTI does not know that.
func (t *Tracer) newContext(c *call) *context {
	if !c.queued { // or the callback has asked, while the context was surely alive
		result, reply, _ := t.cupti.Invoke("cuptiGetDeviceId", c.Context, cuda.Out)
		c.Device = int(reply[0])
		if result != 0 {
			return nil
		}
	}
	if c.Device < 0 {
		return nil
	}
	return &context{device: c.Device, birth: t.births.Add(1)}
}

// contextOf returns a call's live context, which it learns of if it is older than the trace, or nil.
func (t *Tracer) contextOf(c *call) *context {
	if set := t.contextSet.Load(); set != nil && set.newestHandle == c.Context {
		return set.newest
	}
	state := t.knownContexts()[c.Context]
	if state == nil && c.Context != 0 {
		return t.learnContext(c)
	}
	if state == nil || state.ended {
		return nil
	}
	return state
}

func (t *Tracer) learnContext(c *call) *context {
	state := t.newContext(c)
	if state == nil {
		return nil
	}
	t.changeContexts(func(m map[uintptr]*context) {
		if m[c.Context] == nil { // another thread may have been first
			m[c.Context] = state
		}
	})
	return state
}

// contextCreated handles the notice. ours says that gpumem's own call made the context.
func (t *Tracer) contextCreated(c *call, ours bool) {
	state := t.newContext(c)
	t.changeContexts(func(m map[uintptr]*context) {
		if state == nil {
			delete(m, c.Context) // an earlier one that had its handle
			return
		}
		state.announced = true
		state.unclaimed.Store(!ours)
		m[c.Context] = state
	})
}

// contextEnding handles the notice.
func (t *Tracer) contextEnding(c *call) {
	state := t.knownContexts()[c.Context]
	t.changeContexts(func(m map[uintptr]*context) {
		m[c.Context] = &context{ended: true}
		t.forgetFunctions()
		for _, open := range t.captureOfStream {
			if open.context == c.Context {
				t.closeCapture(open)
			}
		}
	})
	isGreen := state != nil && state.green.Load()
	if !isGreen {
		c.row = contextEnd
		c.findSite()
		t.ledger.Teardown(&c.Call)
		isOlderThanTheTrace := state == nil || !state.announced
		if isOlderThanTheTrace && !t.rooms.isEmpty() {
			t.ledger.DoubtRooms(&c.Call, doubt.FreedUnseen)
		}
	}
}

// contextEnd stands for the function of that notice, which may be a destroy, a release or a reset.
var contextEnd = &row{api: "the end of a context"}

// forgetUnannounced drops the contexts whose end may go unannounced, so that we never
// use a stale handle. One that still lives is learned again from its next event.
func (t *Tracer) forgetUnannounced() {
	t.changeContexts(func(m map[uintptr]*context) {
		maps.DeleteFunc(m, func(_ uintptr, c *context) bool { return !c.announced && !c.ended })
		m[0] = &context{ended: true} // so that the process is still known to have had one
	})
}

// retainPrimary tells the ledger of the one retain that started the primary context.
func (t *Tracer) retainPrimary(c *call) {
	c.Context = c.made()
	c.Device = int(c.arg(value32))
	state := t.contextOf(c)
	if state == nil {
		return
	}
	isFirst := state.unclaimed.Swap(false)
	if isFirst {
		state.primary.Store(true)
		t.identify(c)
		t.ledger.StartedPrimary(&c.Call)
	}
}

func (t *Tracer) setLimit(c *call) {
	state := t.contextOf(c)
	if state != nil && c.arg(value32) == cuda.LimitStack {
		state.stackSet.Store(int64(c.arg(size)))
	}
}

// createGreen records a green context or a stream of one. Both belong to a device, whichever context is current.
func (t *Tracer) createGreen(c *call) {
	t.identify(c)
	c.Context = 0
	t.mu.Lock()
	if c.row.action == createGreenContext {
		c.Device = int(c.arg(value32))
		t.greenDevices[c.made()] = c.Device
	} else {
		c.Device = t.greenDevices[c.arg(other)]
	}
	t.mu.Unlock()
	t.ledger.Alloc(&c.Call, c.row.kind, c.made(), 0)
}

// findGreenContext marks the ordinary context that stands for a green one.
func (t *Tracer) findGreenContext(c *call) {
	c.Context = c.made()
	state := t.contextOf(c)
	if state != nil {
		state.green.Store(true)
	}
}
