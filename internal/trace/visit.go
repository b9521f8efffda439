package trace

import (
	"cmp"
	"time"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// visit calls f for each of the contexts that still lives, inside the gate: meanwhile no capture
// begins, and no context or pool ends. f's driver calls are not traced, and its queries harm no capture.
func (t *Tracer) visit(contexts []cuda.Context, f func(cuda.Context, *context)) (busy *doubt.Doubt) {
	admitted := visitors.enter()
	if admitted {
		defer visitors.leave()
	}
	for _, ctx := range contexts {
		entered := hook.EnterGate()
		if !entered {
			busy = doubt.Of(doubt.Busy)
			continue
		}
		t.Untraced(func() {
			defer hook.LeaveGate()
			t.CatchUp() // a capture may have begun, or the context ended
			c := t.knownContexts()[ctx]
			switch {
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

// visitors bounds the visits at one time. Each takes a thread, and Go ends a program that has 10,000.
var visitors = make(semaphore, 64)

// semaphore admits as many goroutines at a time as its capacity.
type semaphore chan struct{}

// enter reports whether it took a place in time. Those inside may be waiting
// for a kernel that waits for the caller, who must then go ahead without one.
func (s semaphore) enter() (admitted bool) {
	const patience = 10 * time.Second
	select {
	case s <- struct{}{}:
		return true // with no timer, which would cost every check an allocation
	default:
	}
	select {
	case s <- struct{}{}:
		return true
	case <-time.After(patience):
		return false
	}
}

func (s semaphore) leave() { <-s }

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
		gone := cuda.Code(err) == cuda.ContextDestroyed || cuda.Code(err) == cuda.InvalidContext
		if !gone {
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
