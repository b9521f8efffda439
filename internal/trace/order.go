package trace

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// order logs launches by context, for a scope that probes the heap or counts traffic.
type order struct {
	t     *Tracer
	scope *ledger.Scope
	logs  map[cuda.Context]*outcome.Launches
}

type orders struct {
	ordering []*order
	ordered  atomic.Int32
}

// Order implements outcome.Orderer.
func (t *Tracer) Order(s *ledger.Scope) outcome.Order {
	o := &order{t, s, map[cuda.Context]*outcome.Launches{}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ordering = append(t.ordering, o)
	t.ordered.Add(1)
	hook.SerialLaunches.Raise()
	return o
}

func (o *order) Stop() {
	o.t.mu.Lock()
	defer o.t.mu.Unlock()
	o.t.ordering = slices.DeleteFunc(o.t.ordering, func(other *order) bool { return other == o })
	o.t.ordered.Add(-1)
	hook.SerialLaunches.Lower()
}

func (o *order) Pause(contexts []cuda.Context, f func(outcome.Paused)) (logs map[cuda.Context]*outcome.Launches, busy *doubt.Doubt) {
	t := o.t
	if !hook.LockLaunches() {
		return nil, doubt.Of(doubt.Busy)
	}
	defer hook.UnlockLaunches()
	t.CatchUp()
	t.mu.Lock()
	logs, o.logs = o.logs, map[cuda.Context]*outcome.Launches{}
	t.mu.Unlock()
	if contexts == nil {
		if contexts = t.ledger.Contexts(o.scope); len(contexts) == 0 {
			contexts = t.liveContexts()
		}
	}
	return logs, t.visit(contexts, func(ctx cuda.Context, c *context) {
		notIdle := doubt.Of(doubt.Capturing)
		if !t.capturing() {
			notIdle = doubt.If(doubt.Failed, t.driver.Call(ctx, "cuCtxSynchronize"))
		}
		_ = t.driver.Do(ctx, func() error { // visit keeps the context alive
			f(outcome.Paused{Context: ctx, Birth: c.birth, Device: c.device, Launches: cmp.Or(logs[ctx], &outcome.Launches{}), NotIdle: notIdle})
			return nil
		})
	})
}

func (t *Tracer) logLaunch(c *ledger.Call, kernel *ledger.Kernel, inGraph bool) {
	if t.ordered.Load() == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, o := range t.ordering {
		log := cmp.Or(o.logs[c.Context], &outcome.Launches{})
		o.logs[c.Context] = log
		relation, _ := t.ledger.Whose(o.scope, c)
		if !relation.IsCharged() {
			log.Foreign, log.Doubted, log.ForeignHeap = true, log.Doubted || relation == ledger.Maybe, max(log.ForeignHeap, kernel.Heap)
			continue
		}
		log.InGraph = log.InGraph || inGraph
		if log.Count++; log.Count <= outcome.MaxLogged {
			log.Order = append(log.Order, kernel)
		}
		if !slices.Contains(log.Distinct, kernel) {
			log.Distinct = append(log.Distinct, kernel)
		}
	}
}
