package trace

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// injection counts a scope's allocating calls, and makes one of them fail.
type injection struct {
	outcome.Injection
	scope   *ledger.Scope
	target  outcome.Target
	matches int
	thread  uintptr
}

type injections struct{ armed []*injection }

// Inject implements outcome.Injector.
// An allocation that is captured into a graph allocates nothing yet, and is left out.
func (t *Tracer) Inject(scope *ledger.Scope, target outcome.Target) (stop func() outcome.Injection) {
	in := &injection{scope: scope, target: target}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.armed = append(t.armed, in)
	hook.Injections.Raise()
	return func() outcome.Injection {
		t.CatchUp()
		t.mu.Lock()
		defer t.mu.Unlock()
		if i := slices.Index(t.armed, in); i >= 0 {
			t.armed = slices.Delete(t.armed, i, i+1)
			hook.Injections.Lower()
		}
		return in.Injection
	}
}

func (t *Tracer) shouldFail(c *call) (fail bool) {
	c.setStream(c.arg(stream))
	if *cuda.Foreign[uintptr](c.params) == 0 || c.has(size) && c.arg(size) == 0 || c.has(stream) && t.isCaptured(c) {
		return false
	}
	t.identify(c)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.armed {
		relation, inBudgets := t.ledger.Whose(in.scope, &c.Call)
		if relation == ledger.Anothers || !inBudgets {
			continue
		}
		if relation != ledger.Own {
			in.Doubt = doubt.Of(doubt.StrayNotInjected)
			continue
		}
		made := outcome.Allocation{Site: c.Site, Size: int64(c.arg(size))}
		if in.Calls++; in.target.Line == made.Site.Line() && (in.target.Size == made.Size || in.target.Size == outcome.AnySize) {
			if in.matches++; in.matches == in.target.Nth {
				in.Site, in.thread, fail = c.Site, c.thread, true
			}
		}
		if in.Site == nil && in.Calls <= outcome.MaxInjected {
			in.Before = append(in.Before, made)
		}
	}
	return fail
}

func (t *Tracer) injectedInto(c *call) {
	if c.result != 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.armed {
		if in.thread == c.thread {
			in.Doubt = &doubt.Doubt{Cause: doubt.InjectionIgnored, Count: int64(in.Calls)}
		}
	}
}

// MissedQuestion implements hook.Handler.
func (t *Tracer) MissedQuestion() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.armed {
		in.Doubt = doubt.Of(doubt.StrayNotInjected)
	}
}

// ProveInjection makes an allocation of our own fail. NVIDIA does not promise that a callback can.
func (t *Tracer) ProveInjection() *doubt.Doubt {
	var err error
	busy := t.EachDevice(func(ctx cuda.Context, _ int, _ []uintptr) { err = cmp.Or(err, t.failOwnAllocation(ctx)) })
	return cmp.Or(doubt.If(doubt.InjectionRefused, err), busy)
}

func (t *Tracer) failOwnAllocation(context uintptr) (err error) {
	hook.InMode(hook.Failing, func() {
		var address uintptr
		switch address, err = t.driver.Get(context, "cuMemAlloc_v2", cuda.Out, 1); {
		case cuda.Code(err) == cuda.OutOfMemory:
			err = nil
		case err != nil:
			err = fmt.Errorf("a trial allocation failed in another way than out-of-memory: %w", err)
		default:
			err = errors.Join(errors.New("a trial allocation that should have failed succeeded"), t.driver.Call(context, "cuMemFree_v2", address))
		}
	})
	return err
}
