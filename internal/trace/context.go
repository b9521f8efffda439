package trace

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
)

type context struct {
	device    int
	birth     uint64 // tells it from earlier contexts with the same handle
	ended     bool
	announced bool         // it was created under the trace, and its end will be announced too
	green     atomic.Bool  // it stands for a green context, whose resources are the primary one's
	unclaimed atomic.Bool  // it is new, and no report has it yet
	stackSet  atomic.Int64 // the stack limit that the program last set
}

// contexts is read on every event and rarely changes, so it is copied on write.
type contexts struct {
	byHandle atomic.Pointer[map[uintptr]*context]
	births   atomic.Uint64
}

func (t *Tracer) knownContexts() map[uintptr]*context {
	if m := t.byHandle.Load(); m != nil {
		return *m
	}
	return nil
}

func (t *Tracer) changeContexts(change func(map[uintptr]*context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	next := map[uintptr]*context{}
	maps.Copy(next, t.knownContexts())
	change(next)
	t.byHandle.Store(&next)
}

func (t *Tracer) newContext(c *call) *context {
	if !c.queued {
		failed, out, _ := t.cupti.Invoke("cuptiGetDeviceId", c.Context, cuda.Out)
		if c.Device = int(out[0]); failed != 0 {
			return nil
		}
	}
	if c.Device < 0 {
		return nil
	}
	return &context{device: c.Device, birth: t.births.Add(1)}
}

// contextOf returns a call's live context, which it learns of if it is older than the trace, or nil.
func (t *Tracer) contextOf(call *call) *context {
	handle := call.Context
	c := t.knownContexts()[handle]
	if c == nil && handle != 0 {
		if c = t.newContext(call); c != nil {
			t.changeContexts(func(m map[uintptr]*context) {
				if m[handle] == nil {
					m[handle] = c
				}
			})
		}
	}
	if c == nil || c.ended {
		return nil
	}
	return c
}

func (t *Tracer) contextCreated(call *call, ours bool) {
	c, handle := t.newContext(call), call.Context
	t.changeContexts(func(m map[uintptr]*context) {
		if delete(m, handle); c != nil {
			c.announced = true
			c.unclaimed.Store(!ours)
			m[handle] = c
		}
	})
}

func (t *Tracer) contextEnding(c *call) {
	handle, ending := c.Context, t.knownContexts()[c.Context]
	t.changeContexts(func(m map[uintptr]*context) {
		m[handle] = &context{ended: true}
		t.forgetFunctions()
		for _, open := range t.byStream {
			if open.context == handle {
				t.closeCapture(open)
			}
		}
	})
	if c.findCaller(); ending == nil || !ending.green.Load() {
		t.ledger.Teardown(handle, c.Root)
	}
}

// forgetUnannounced drops the contexts whose end may go unannounced, so that we never
// use a stale handle. One that still lives is learned again from its next event.
func (t *Tracer) forgetUnannounced() {
	t.changeContexts(func(m map[uintptr]*context) {
		maps.DeleteFunc(m, func(_ uintptr, c *context) bool { return !c.announced && !c.ended })
		m[0] = &context{ended: true} // so that the process is still known to have had one
	})
}

func (t *Tracer) retainPrimary(c *call) {
	c.Context, c.Device = c.made(), int(c.arg(narrow))
	if state := t.contextOf(c); state != nil && state.unclaimed.Swap(false) {
		t.identify(c)
		t.ledger.StartedPrimary(&c.Call)
	}
}

func (t *Tracer) setLimit(c *call) {
	if state := t.contextOf(c); state != nil && c.arg(narrow) == cuda.LimitStack {
		state.stackSet.Store(int64(c.arg(size)))
	}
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
