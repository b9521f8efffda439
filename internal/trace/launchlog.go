package trace

import (
	"cmp"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// launchLog implements outcome.Order. It logs launches for a scope that probes the heap or counts traffic.
type launchLog struct {
	t         *Tracer
	scope     *ledger.Scope
	byContext launchesByContext // under t.mu
}

type launchesByContext = map[cuda.Context]*outcome.Launches

// Order implements outcome.Orderer.
func (t *Tracer) Order(s *ledger.Scope) outcome.Order {
	l := &launchLog{t: t, scope: s, byContext: launchesByContext{}}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.launchLogs.add(l)
	hook.SerialLaunches.Raise()
	return l
}

func (l *launchLog) Stop() {
	l.t.mu.Lock()
	defer l.t.mu.Unlock()
	wasOpen := l.t.launchLogs.remove(l)
	if wasOpen {
		hook.SerialLaunches.Lower()
	}
}

func (l *launchLog) Pause(contexts []cuda.Context, f func(outcome.Paused)) (launchesByContext, *doubt.Doubt) {
	t := l.t
	locked := hook.LockLaunches()
	if !locked {
		return nil, doubt.Of(doubt.Busy)
	}
	defer hook.UnlockLaunches()
	t.CatchUp()
	logged := l.restart()
	if contexts == nil {
		contexts = l.contexts()
	}
	busy := t.visit(contexts, func(ctx cuda.Context, c *context) {
		paused := outcome.Paused{Context: ctx, Birth: c.birth, Device: c.device}
		paused.Launches = cmp.Or(logged[ctx], &outcome.Launches{})
		if t.capturing() {
			paused.NotIdle = doubt.Of(doubt.Capturing)
		} else {
			paused.NotIdle = doubt.If(doubt.Failed, t.driver.Call(ctx, "cuCtxSynchronize"))
		}
		_ = t.driver.Do(ctx, func() error { // visit keeps the context alive
			f(paused)
			return nil
		})
	})
	return logged, busy
}

// restart empties the log, and returns what it held.
func (l *launchLog) restart() launchesByContext {
	l.t.mu.Lock()
	defer l.t.mu.Unlock()
	logged := l.byContext
	l.byContext = launchesByContext{}
	return logged
}

// contexts returns those that the scope has used, or else all.
func (l *launchLog) contexts() []cuda.Context {
	if used := l.t.ledger.Contexts(l.scope); len(used) > 0 {
		return used
	}
	return l.t.liveContexts()
}

func (t *Tracer) logLaunch(c *ledger.Call, kernel *ledger.Kernel, inGraph bool) {
	if t.launchLogs.isEmpty() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.launchLogs.members {
		l.add(c, kernel, inGraph)
	}
}

// add needs t.mu.
func (l *launchLog) add(c *ledger.Call, kernel *ledger.Kernel, inGraph bool) {
	log := l.byContext[c.Context]
	if log == nil {
		log = &outcome.Launches{}
		l.byContext[c.Context] = log
	}
	relation, _ := l.t.ledger.Whose(l.scope, c)
	if !relation.IsCharged() {
		log.Foreign = true
		log.Doubted = log.Doubted || relation == ledger.Maybe
		log.ForeignHeap = max(log.ForeignHeap, kernel.Heap)
		return
	}
	log.InGraph = log.InGraph || inGraph
	log.Count++
	if log.Count <= outcome.MaxLogged {
		log.Order = append(log.Order, kernel)
	}
	if !slices.Contains(log.Distinct, kernel) {
		log.Distinct = append(log.Distinct, kernel)
	}
}
