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
	steps   []step
	origin  uintptr // the stream on which it began
	context uintptr
	thread  uintptr // that began it
	into    uintptr // the graph that it adds to, or 0 for a new one
	born    uint64
	joined  map[uintptr]uint64 // the tick at which each other stream did
	closed  bool
	pooled  capturedBlocks
}

// streamKey names a stream. One handle stands for all default streams that belong to a thread and a context.
type streamKey struct{ handle, thread, context uintptr }

func (c *call) streamKey() streamKey {
	if c.Stream == cuda.PerThreadStream {
		return streamKey{c.Stream, c.Thread, c.Context}
	}
	return streamKey{handle: c.Stream}
}

// capturing reports whether any stream is being captured.
func (t *Tracer) capturing() bool { return t.openCaptures.Load() > 0 }

func (t *Tracer) isCaptured(c *call) bool {
	if !t.capturing() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.captureOfStream[c.streamKey()] != nil
}

// addToCapture adds a step to the capture of the call's stream. It reports whether there is one.
func (t *Tracer) addToCapture(c *call, s *step) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.captureOfStream[c.streamKey()]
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
	open := t.captureOfStream[c.streamKey()]
	for _, a := range cuda.ForeignSlice[cuda.LaunchAttribute](config.Attributes, int(config.Count)) {
		if a.ID != cuda.LaunchEvent && a.ID != cuda.LaunchBegunEvent {
			continue
		}
		delete(t.captureOfEvent, a.Event)
		if open != nil && a.Flags&cuda.EventExternal == 0 {
			t.captureOfEvent[a.Event] = open
		}
	}
}

func (t *Tracer) beginCapture(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := c.streamKey()
	if stale := t.captureOfStream[key]; stale != nil {
		t.closeCapture(stale) // it ended in a way that we did not see
	}
	t.captureOfStream[key] = &capture{
		origin: c.Stream, context: c.Context, thread: c.Thread, into: c.arg(handle),
		born: c.Tick, joined: map[uintptr]uint64{},
	}
	t.openCaptures.Add(1)
	hook.Captures.Raise()
}

// recordEvent ties an event to its stream's capture, or to none.
func (t *Tracer) recordEvent(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.captureOfStream[c.streamKey()]
	external := c.arg(value32)&cuda.EventExternal != 0
	if open == nil || external {
		delete(t.captureOfEvent, c.arg(handle))
	} else {
		t.captureOfEvent[c.arg(handle)] = open
	}
}

// waitEvent joins a stream to the capture in which the event was recorded.
func (t *Tracer) waitEvent(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.captureOfEvent[c.arg(handle)]
	external := c.arg(value32)&cuda.WaitExternal != 0
	if open != nil && !external {
		t.captureOfStream[c.streamKey()] = open
		open.joined[c.Stream] = c.Tick
	}
}

// endCapture is also for a call that failed, and ended the capture all the same.
func (t *Tracer) endCapture(c *call) {
	madeGraph := t.captureToGraph(c)
	if madeGraph {
		t.record(c, ledger.Graph, c.made(), 0)
	}
}

// captureToGraph closes the call's capture, and gives its steps to the graph. It reports whether that is new.
func (t *Tracer) captureToGraph(c *call) (madeGraph bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	succeeded := c.result == 0
	open := t.captureOfStream[c.streamKey()]
	if open == nil {
		return succeeded // it began before the trace: the graph is new, and its steps unknown
	}
	t.closeCapture(open)
	if scratch := open.pooled.scratchAtPeak(); len(scratch) > 0 {
		open.steps = append(open.steps, step{op: stepScratch, scratch: &scratch})
	}
	switch {
	case open.into != 0 && succeeded:
		t.extend(open.into, c.Tick, open.steps...)
	case open.into != 0: // the driver destroys the graph that it was given
		t.forgetGraph(open.into, c.Tick)
		t.ledger.Free(ledger.Graph, open.into, c.Tick, c.Root)
	case succeeded:
		g := &graph{born: c.Tick, steps: open.steps}
		// The program can get the graph from the driver in mid-capture, and add nodes to it.
		if added := t.graphOf[c.made()]; added != nil && added.partial && added.born > open.born {
			g.steps = inOrder(append(g.steps, added.steps...))
		}
		t.graphOf[c.made()] = g
		return true
	}
	return false
}

// forgetStream needs t.mu.
func (t *Tracer) forgetStream(handle uintptr, tick uint64) {
	key := streamKey{handle: handle}
	open := t.captureOfStream[key]
	switch {
	case open == nil:
	case open.origin == handle && open.born <= tick:
		t.closeCapture(open)
	case open.joined[handle] <= tick:
		delete(t.captureOfStream, key) // or the next stream with this handle would be in the capture
	}
}

// closeCapture needs t.mu.
func (t *Tracer) closeCapture(open *capture) {
	if open.closed {
		return
	}
	open.closed = true
	maps.DeleteFunc(t.captureOfStream, func(_ streamKey, c *capture) bool { return c == open })
	maps.DeleteFunc(t.captureOfEvent, func(_ uintptr, c *capture) bool { return c == open })
	t.openCaptures.Add(-1)
	hook.Captures.Lower()
}

// inOrder moves each free that precedes its own allocation to the end.
func inOrder(steps []step) []step {
	allocated := map[uintptr]bool{}
	for _, s := range steps {
		if s.op == stepAlloc {
			allocated[s.id] = true
		}
	}
	var first, last []step
	allocatedYet := map[uintptr]bool{}
	for _, s := range steps {
		if s.op == stepFree && allocated[s.id] && !allocatedYet[s.id] {
			last = append(last, s)
			continue
		}
		if s.op == stepAlloc {
			allocatedYet[s.id] = true
		}
		first = append(first, s)
	}
	return append(first, last...)
}
