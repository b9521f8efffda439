package trace

import (
	"maps"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// capture is an open stream capture. A callback may not ask the driver about
// captures, so we follow them ourselves, through the events that join other streams.
type capture struct {
	steps           []step
	origin, context uintptr
	into            uintptr // the graph that it adds to, or 0 for a new one
	born            uint64
	joined          map[uintptr]uint64 // when each other stream did
	closed          bool
}

type streamKey struct{ handle, thread, context uintptr }

func (c *call) streamKey() streamKey {
	if c.Stream == cuda.PerThreadStream {
		return streamKey{c.Stream, c.thread, c.Context}
	}
	return streamKey{handle: c.Stream}
}

// capturing reports whether any stream is being captured.
func (t *Tracer) capturing() bool { return t.captures.Load() > 0 }

func (t *Tracer) isCaptured(c *call) bool {
	if !t.capturing() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byStream[c.streamKey()] != nil
}

// capture adds a step to the capture of the call's stream, if there is one.
func (t *Tracer) capture(c *call, s *step) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.byStream[c.streamKey()]
	if open == nil {
		return false
	}
	if s.site == nil {
		s.site = c.Site
	}
	open.steps = append(open.steps, *s)
	return true
}

// recordAtLaunch follows the events that a launch records by its attributes.
func (t *Tracer) recordAtLaunch(c *call, config *cuda.LaunchConfig) {
	if !t.capturing() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.byStream[c.streamKey()]
	for _, a := range cuda.ForeignSlice[cuda.LaunchAttribute](config.Attributes, int(config.Count)) {
		if a.ID != cuda.LaunchEvent && a.ID != cuda.LaunchBegunEvent {
			continue
		}
		if delete(t.byEvent, a.Event); open != nil && a.Flags&cuda.EventExternal == 0 {
			t.byEvent[a.Event] = open
		}
	}
}

func (t *Tracer) changeCapture(c *call) {
	if t.followCapture(c) {
		t.record(c, ledger.Graph, c.made(), 0)
	}
}

func (t *Tracer) followCapture(c *call) (madeGraph bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := c.streamKey()
	open := t.byStream[key]
	switch action := c.row.action; {
	case action == beginCapture:
		if open != nil {
			t.closeCapture(open) // it ended in a way that we did not see
		}
		t.byStream[key] = &capture{origin: c.Stream, context: c.Context, into: c.arg(handle), born: c.Tick, joined: map[uintptr]uint64{}}
		t.captures.Add(1)
		hook.Captures.Raise()
	case action == recordEvent && (open == nil || c.arg(narrow)&cuda.EventExternal != 0):
		delete(t.byEvent, c.arg(handle))
	case action == recordEvent:
		t.byEvent[c.arg(handle)] = open
	case action == waitEvent && t.byEvent[c.arg(handle)] != nil && c.arg(narrow)&cuda.WaitExternal == 0:
		open = t.byEvent[c.arg(handle)]
		t.byStream[key], open.joined[c.Stream] = open, c.Tick
	case action == endCapture && open == nil:
		return c.result == 0 // it began before the trace: the graph is new, and its steps unknown
	case action == endCapture:
		t.closeCapture(open)
		if c.result == 0 {
			t.finishCapture(open, c)
		} else if open.into != 0 { // the driver destroys the graph that it was given
			t.dropGraph(open.into, c.Tick)
			t.ledger.Free(ledger.Graph, open.into, c.Tick, c.Root)
		}
		return c.result == 0 && open.into == 0
	}
	return false
}

func (t *Tracer) finishCapture(open *capture, c *call) {
	if open.into != 0 {
		t.extend(open.into, c.Tick, open.steps...)
		return
	}
	g := &graph{born: c.Tick, steps: open.steps}
	// The program can get the graph from the driver in mid-capture, and add nodes to it.
	if added := t.byGraph[c.made()]; added != nil && added.foreign && added.born > open.born {
		g.steps = inOrder(append(g.steps, added.steps...))
	}
	t.byGraph[c.made()] = g
}

func (t *Tracer) closeCapture(open *capture) {
	if open.closed {
		return
	}
	open.closed = true
	maps.DeleteFunc(t.byStream, func(_ streamKey, c *capture) bool { return c == open })
	maps.DeleteFunc(t.byEvent, func(_ uintptr, c *capture) bool { return c == open })
	t.captures.Add(-1)
	hook.Captures.Lower()
}

// inOrder moves each free that precedes its own allocation to the end.
func inOrder(steps []step) []step {
	pending := map[uintptr]int{}
	for _, s := range steps {
		if s.op == stepAlloc {
			pending[s.id]++
		}
	}
	var first, last []step
	made := map[uintptr]bool{}
	for _, s := range steps {
		if s.op == stepFree && pending[s.id] > 0 && !made[s.id] {
			last = append(last, s)
			continue
		}
		made[s.id] = made[s.id] || s.op == stepAlloc
		first = append(first, s)
	}
	return append(first, last...)
}
