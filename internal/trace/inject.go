package trace

import (
	"cmp"
	"errors"
	"fmt"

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
	matches int     // how many calls have had the target's line and size
	thread  uintptr // of the call that was to fail

	onFailure func(outcome.Allocation)
}

// Inject implements outcome.Injector.
// An allocation that is captured into a graph allocates nothing yet, and is left out.
func (t *Tracer) Inject(
	scope *ledger.Scope, target outcome.Target, onFailure func(outcome.Allocation),
) (stop func() outcome.Injection) {
	in := &injection{scope: scope, target: target, onFailure: onFailure}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.injections.add(in)
	hook.Injections.Raise()
	return func() outcome.Injection {
		t.CatchUp()
		t.mu.Lock()
		defer t.mu.Unlock()
		wasArmed := t.injections.remove(in)
		if wasArmed {
			hook.Injections.Lower()
		}
		return in.Injection
	}
}

// isInjected reports whether an allocation is the one that an injection is to fail. A graph's launch never is.
func (t *Tracer) isInjected(c *call) bool {
	if c.row.action == launchGraph {
		return false
	}
	failing := t.countForInjections(c)
	for _, in := range failing {
		in.onFailure(outcome.Allocation{Site: c.Site, Size: int64(c.arg(size))})
	}
	return len(failing) > 0
}

// countForInjections returns those whose target the allocation is.
func (t *Tracer) countForInjections(c *call) (failing []*injection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.injections.members {
		relation, inBudgets := t.ledger.Whose(in.scope, &c.Call)
		switch {
		case relation == ledger.Anothers || !inBudgets:
		case relation != ledger.Own:
			in.Doubt = doubt.Of(doubt.StrayNotInjected)
		default:
			isTarget := in.count(c)
			if isTarget {
				failing = append(failing, in)
			}
		}
	}
	return failing
}

// wouldAllocate leaves out the calls that take no memory, whatever we answer.
func (t *Tracer) wouldAllocate(c *call) bool {
	firstIsNull := *cuda.Foreign[uintptr](c.params) == 0
	isEmpty := c.has(size) && c.arg(size) == 0
	if firstIsNull || isEmpty {
		return false
	}
	return !c.has(stream) || !t.isCaptured(c)
}

// count adds an allocation of the scope's own, and reports whether it is the one to fail.
func (in *injection) count(c *call) (isTarget bool) {
	made := outcome.Allocation{Site: c.Site, Size: int64(c.arg(size))}
	in.Calls++
	sizeMatches := in.target.Size == made.Size || in.target.Size == outcome.AnySize
	if sizeMatches && in.target.Line == made.Site.Line() {
		in.matches++
		isTarget = in.matches == in.target.Nth
	}
	if isTarget {
		in.Site = c.Site
		in.thread = c.Thread
	}
	if in.Site == nil && in.Calls <= outcome.MaxInjected {
		in.Before = append(in.Before, made)
	}
	return isTarget
}

// injectedInto follows a call that was to fail, and has a doubt if it succeeded.
func (t *Tracer) injectedInto(c *call) {
	if c.result != 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.injections.members {
		if in.thread == c.Thread {
			in.Doubt = &doubt.Doubt{Cause: doubt.InjectionIgnored, Count: int64(in.Calls)}
		}
	}
}

// MissedQuestion implements hook.Handler.
func (t *Tracer) MissedQuestion() {
	t.ledger.DoubtRooms(nil, doubt.Unanswered)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, in := range t.injections.members {
		in.Doubt = doubt.Of(doubt.StrayNotInjected)
	}
}

// ProveInjection makes an allocation of our own fail. NVIDIA does not promise that a callback can.
func (t *Tracer) ProveInjection() *doubt.Doubt {
	var err error
	busy := t.EachDevice(func(ctx cuda.Context, _ int, _ []uintptr) { err = cmp.Or(err, t.failOwnAllocation(ctx)) })
	return cmp.Or(doubt.If(doubt.InjectionRefused, err), busy)
}

// failOwnAllocation must run in a visit.
func (t *Tracer) failOwnAllocation(ctx cuda.Context) error {
	var address uintptr
	var err error
	hook.InMode(hook.Failing, func() { address, err = t.driver.Get(ctx, "cuMemAlloc_v2", cuda.Out, 1) })
	switch {
	case cuda.Code(err) == cuda.OutOfMemory:
		return nil
	case err != nil:
		return fmt.Errorf("a trial allocation failed in another way than out-of-memory: %w", err)
	}
	err = t.driver.Call(ctx, "cuMemFree_v2", address)
	return errors.Join(errors.New("a trial allocation that should have failed succeeded"), err)
}
