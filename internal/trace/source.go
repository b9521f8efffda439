package trace

import (
	"cmp"
	"time"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// visit calls f for each of the contexts that still lives. Meanwhile no capture begins, and no
// context or pool ends. f's driver calls are not traced, and queries harm no capture.
func (t *Tracer) visit(contexts []cuda.Context, f func(cuda.Context, *context)) (busy *doubt.Doubt) {
	defer waitToVisit()()
	for _, ctx := range contexts {
		if !hook.EnterGate() {
			busy = doubt.Of(doubt.Busy)
			continue
		}
		t.Untraced(func() {
			defer hook.LeaveGate()
			t.CatchUp() // a capture may have begun, or the context ended
			switch c := t.knownContexts()[ctx]; {
			case c == nil || c.ended:
			case t.capturing():
				t.driver.Relaxed(func() { f(ctx, c) })
			default:
				f(ctx, c)
			}
		})
	}
	return busy
}

// EachDevice implements outcome.Source.
func (t *Tracer) EachDevice(f func(ctx cuda.Context, device int, pools []uintptr)) *doubt.Doubt {
	seen := map[int]bool{}
	t.CatchUp()
	return t.visit(t.liveContexts(), func(ctx cuda.Context, c *context) {
		if !seen[c.device] {
			seen[c.device] = true
			f(ctx, c.device, t.poolsOn(c.device))
		}
	})
}

// wait waits for the contexts' work. skipped says why it did not wait for all; fault is a CUDA error.
func (t *Tracer) wait(contexts []cuda.Context) (skipped *doubt.Doubt, fault error) {
	busy := t.visit(contexts, func(ctx cuda.Context, c *context) {
		if t.capturing() {
			skipped = doubt.Of(doubt.Capturing)
			return
		}
		err := t.driver.Call(ctx, "cuCtxSynchronize")
		if code := cuda.Code(err); code != cuda.ContextDestroyed && code != cuda.InvalidContext {
			fault = cmp.Or(fault, t.driver.Fault(c.device, err))
		}
	})
	return cmp.Or(skipped, busy), fault
}

// Wait implements outcome.Source.
func (t *Tracer) Wait() error {
	t.CatchUp()
	_, fault := t.wait(t.liveContexts())
	return fault
}

// doubt returns why the trace says nothing about the program, or nil.
func (t *Tracer) doubt() *doubt.Doubt {
	if t.CatchUp(); hook.LostEvents() {
		return doubt.Of(doubt.QueueFull)
	}
	broken := doubt.If(doubt.TraceBroken, t.healthy())
	if broken == nil && len(t.knownContexts()) == 0 {
		return doubt.Of(doubt.NoContext)
	}
	return broken
}

// Holdings implements outcome.Source.
func (t *Tracer) Holdings() (outcome.Holdings, error) {
	t.audit(true)
	t.noticeClosed()
	return outcome.Holdings{Doubt: t.doubt(), Live: t.ledger.Live(), Missed: int(t.doubts.Load())}, nil
}

// Taken implements outcome.Source.
func (t *Tracer) Taken() (bytes int64, why *doubt.Doubt) {
	t.CatchUp()
	bytes = t.ledger.Held(ledger.Host).Direct
	busy := t.EachDevice(func(ctx cuda.Context, device int, custom []uintptr) {
		pools := t.meter.Pools(ctx, device, custom)
		bytes += pools.Reserved + pools.GraphReserved + t.ledger.Held(device).Direct
	})
	return bytes, cmp.Or(busy, doubt.If(doubt.TraceBroken, t.healthy()))
}

type scopeWatch struct {
	*Tracer
	scope     *ledger.Scope
	stacks    map[cuda.Context]stackLimit
	notWaited *doubt.Doubt
	outcome.Needs
	opened      *audit
	unconfirmed int

	runs      int
	start     *audit        // at the first measured run
	base      map[int]int64 // the process's memory then
	afterRuns []int64
	footprint *footprint
	sleeps    uint64 // of the callbacks of launches and copies, when it began
}

// Watch implements outcome.Source.
func (t *Tracer) Watch(s *ledger.Scope, needs outcome.Needs) outcome.Watch {
	if needs.Details {
		hook.Details.Raise()
	}
	return &scopeWatch{Tracer: t, scope: s, Needs: needs, opened: t.audit(false), sleeps: hook.WakeDetails(), stacks: t.stackLimits(t.liveContexts())}
}

// missedDetails reports whether some launches or copies went unseen, which may have been in any context.
func (w *scopeWatch) missedDetails() bool { return hook.DetailSleeps() != w.sleeps }

func (w *scopeWatch) EndWarmup() { w.start = w.audit(false) }

// maxRunsRead is the number of runs past which the process's memory is not read after each.
const maxRunsRead = 1000

func (w *scopeWatch) NextRun() {
	w.CatchUp()
	switch w.runs++; {
	case w.runs == 1 && w.Footprint:
		w.footprint = w.follow(w.scope)
		w.start, w.base = w.footprint.start, w.footprint.base
	case w.runs == 1 && w.ProcessGrowth:
		w.start, w.base = cmp.Or(w.start, w.opened), w.ownMemoryQuickly()
	case w.base != nil && w.runs <= maxRunsRead:
		w.afterRuns = append(w.afterRuns, rise(w.base, w.ownMemory()))
	}
}

func (w *scopeWatch) Growth() int64 { return 0 }

func (w *scopeWatch) Wait() (fault error) {
	w.CatchUp()
	contexts := w.ledger.Contexts(w.scope)
	if w.missedDetails() {
		contexts = w.liveContexts()
	}
	if w.notWaited, fault = w.wait(contexts); fault == nil {
		w.unconfirmed += w.confirm(w.scope, w.notWaited == nil)
	}
	return fault
}

func (w *scopeWatch) Left() (bool, uint64) {
	w.CatchUp()
	w.noticeClosed()
	return w.ledger.Left(w.scope)
}

func (w *scopeWatch) Close(o *outcome.Outcome, judged bool) error {
	if w.CatchUp(); w.Details {
		defer hook.Details.Lower()
	}
	end := w.audit(true)
	o.SetUsage(w.ledger.Close(w.scope, judged))
	if o.Doubt == nil {
		o.DegradeAll(outcome.AtLeast, end.unexplained(w.opened))
	}
	if why := w.doubt(); !why.Is(doubt.NoContext) {
		o.DegradeAll(outcome.Unknown, why)
	} else {
		o.DegradeAll(outcome.AtLeast, why) // a Pool needs none
	}
	if w.hasQueued(w.scope) {
		o.Degrade(outcome.AtLeast, doubt.Of(doubt.Queued), outcome.Copied)
	}
	o.Degrade(outcome.AtLeast, unreported(w.unreportedCopies), outcome.Copied)
	o.NotWaited, o.Unreported = w.notWaited, unreported(w.unreported)
	o.Unconfirmed = w.unconfirmed
	w.findOverheads(o)
	w.readReal(o, end)
	w.closeFootprint(o)
	return nil
}

func unreported(functions []string) *doubt.Doubt {
	if len(functions) == 0 {
		return nil
	}
	return &doubt.Doubt{Cause: doubt.Unreported, Names: functions}
}

// Each visitor takes a thread, and Go ends a program that has 10,000.
var visitors = make(chan struct{}, 64)

func waitToVisit() (leave func()) {
	select {
	case visitors <- struct{}{}:
	default:
		select {
		case visitors <- struct{}{}:
		case <-time.After(10 * time.Second): // the others may wait for a kernel that waits for us
			return func() {}
		}
	}
	return func() { <-visitors }
}
