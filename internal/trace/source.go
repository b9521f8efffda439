package trace

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/source"
)

// visit calls f for each of the contexts that still lives. Meanwhile no capture begins, and no
// context or pool ends. f's driver calls are not traced, and queries harm no capture.
func (t *Tracer) visit(contexts []cuda.Context, f func(cuda.Context, *context)) (busy *doubt.Doubt) {
	for _, ctx := range contexts {
		if !enterGate() {
			busy = doubt.Of(doubt.Busy)
			continue
		}
		t.Untraced(func() {
			defer leaveGate()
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

// EachDevice implements source.Source.
func (t *Tracer) EachDevice(f func(ctx cuda.Context, device int, pools []uintptr)) *doubt.Doubt {
	seen := map[int]bool{}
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

// Wait implements source.Source.
func (t *Tracer) Wait() error {
	_, fault := t.wait(t.liveContexts())
	return fault
}

// doubt returns why the trace says nothing about the program, or nil.
func (t *Tracer) doubt() *doubt.Doubt {
	broken := doubt.If(doubt.TraceBroken, t.healthy())
	if broken == nil && len(t.knownContexts()) == 0 {
		return doubt.Of(doubt.NoContext)
	}
	return broken
}

// CatchUp implements source.Source.
func (t *Tracer) CatchUp() {}

// Holdings implements source.Source.
func (t *Tracer) Holdings() (outcome.Holdings, error) {
	return outcome.Holdings{Doubt: t.doubt(), Live: t.ledger.Live()}, nil
}

// Taken implements source.Source.
func (t *Tracer) Taken() (bytes int64, why *doubt.Doubt) {
	bytes = t.ledger.Direct(ledger.Host)
	busy := t.EachDevice(func(ctx cuda.Context, device int, custom []uintptr) {
		pools := t.meter.Pools(ctx, device, custom)
		bytes += pools.Reserved + pools.GraphReserved + t.ledger.Direct(device)
	})
	return bytes, cmp.Or(busy, doubt.If(doubt.TraceBroken, t.healthy()))
}

type scopeWatch struct {
	*Tracer
	scope     *ledger.Scope
	stacks    map[cuda.Context]stackLimit
	notWaited *doubt.Doubt
}

// Watch implements source.Source.
func (t *Tracer) Watch(s *ledger.Scope) source.Watch {
	return &scopeWatch{Tracer: t, scope: s, stacks: t.stackLimits(t.liveContexts())}
}

func (w *scopeWatch) EndWarmup() {}

func (w *scopeWatch) Growth() int64 { return 0 }

func (w *scopeWatch) Wait() (fault error) {
	w.notWaited, fault = w.wait(w.ledger.Contexts(w.scope))
	return fault
}

func (w *scopeWatch) Left() (bool, uint64) { return w.ledger.Left(w.scope) }

func (w *scopeWatch) Close(o *outcome.Outcome, judged bool) error {
	o.SetUsage(w.ledger.Close(w.scope, judged))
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
	w.findOverheads(o)
	return nil
}

func unreported(functions []string) *doubt.Doubt {
	if len(functions) == 0 {
		return nil
	}
	return &doubt.Doubt{Cause: doubt.Unreported, Names: functions}
}
