package trace

import (
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// delegation is a goroutine for which a worker acts.
type delegation struct {
	outcome.Workers
	queued outcome.Queued // zero if the goroutine waits for all that the worker does
	who    stack.Who
	site   *stack.Site
	scope  *ledger.Scope
}

type delegations struct {
	current   []*delegation
	delegated atomic.Int32
}

// maxQueued is far more than a worker's queue holds. Past it, the oldest was never made.
const maxQueued = 1024

// Delegate implements outcome.Delegator.
func (t *Tracer) Delegate(w outcome.Workers) (end func()) {
	d := t.delegate(w, outcome.Queued{})
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.dropDelegation(d)
	}
}

// Expect implements outcome.Delegator.
func (t *Tracer) Expect(w outcome.Workers, call outcome.Queued) { t.delegate(w, call) }

func (t *Tracer) delegate(w outcome.Workers, queued outcome.Queued) *delegation {
	c := &call{row: &row{}}
	c.Context, c.Site = w.Context, stack.Caller("")
	c.Who = c.Site.Who()
	t.asDelegate(c) // the caller may itself be the worker
	d := &delegation{w, queued, c.Who, c.Site, t.ledger.ScopeOf(c.Who)}
	d.who.FindLineage()
	if queued.API != "" {
		// By the time of the call, the goroutine may be in another check.
		d.who = stack.Who{Label: d.scope.Label(), Explicit: true}
	}
	d.who.NotCurrent = true
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.current) > maxQueued {
		if oldest := slices.IndexFunc(t.current, func(d *delegation) bool { return d.queued.API != "" }); oldest >= 0 {
			t.dropDelegation(t.current[oldest])
		}
	}
	t.current = append(t.current, d)
	t.delegated.Add(1)
	if queued.API != "" {
		hook.Details.Raise() // or we would miss the call, and take a later one for it
	}
	return d
}

func (t *Tracer) dropDelegation(d *delegation) {
	t.current = slices.DeleteFunc(t.current, func(other *delegation) bool { return other == d })
	t.delegated.Add(-1)
	if d.queued.API != "" {
		hook.Details.Lower()
	}
}

func (t *Tracer) asDelegate(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var found *delegation
	for _, d := range t.current {
		if d.Context != c.Context || !slices.ContainsFunc(d.Functions, c.Site.Has) {
			continue
		}
		if d.queued.API == "" {
			found = d
		} else if d.queued.API == c.row.api && d.queued.Bytes == int64(c.arg(size)) {
			t.dropDelegation(d)
			found = d
			break
		}
	}
	if found != nil {
		c.Who, c.Site = found.who, stack.Join(c.Site, found.site)
	}
}

// expectsCopy reports whether a worker has yet to make a copy for a scope.
func (t *Tracer) expectsCopy(s *ledger.Scope) bool {
	if t.delegated.Load() == 0 {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.current, func(d *delegation) bool { return d.queued.Bytes > 0 && d.scope.Within(s) })
}
