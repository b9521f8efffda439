package trace

import (
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// delegation charges a worker's calls to the goroutine for which it acts.
type delegation struct {
	outcome.Workers
	expected outcome.Queued // its one call; zero if the goroutine waits for all that the worker does
	who      stack.Who
	site     *stack.Site
	scope    *ledger.Scope
}

func (d *delegation) isForOneCall() bool { return d.expected.API != "" }

// maxDelegations is far more than a worker's queue holds. Past it, the oldest expected call was never made.
const maxDelegations = 1024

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

func (t *Tracer) delegate(w outcome.Workers, expected outcome.Queued) *delegation {
	c := &call{row: &row{}}
	c.Context = w.Context
	c.Site = stack.Caller("")
	c.SetAt(c.Site)
	t.asDelegate(c) // the caller may itself be the worker
	d := &delegation{Workers: w, expected: expected, who: c.Who, site: c.Site, scope: t.ledger.ScopeOf(c.Who)}
	d.who.FindLineage()
	if d.isForOneCall() {
		// By the time of the call, the goroutine may be in another check.
		d.who = stack.Who{Label: d.scope.Label(), Explicit: true}
	}
	d.who.NotCurrent = true

	t.mu.Lock()
	defer t.mu.Unlock()
	if all := t.delegations.members; len(all) > maxDelegations {
		if oldest := slices.IndexFunc(all, (*delegation).isForOneCall); oldest >= 0 {
			t.dropDelegation(all[oldest])
		}
	}
	t.delegations.add(d)
	if d.isForOneCall() {
		hook.Details.Raise() // or we would miss the call, and take a later one for it
	}
	return d
}

// dropDelegation needs t.mu.
func (t *Tracer) dropDelegation(d *delegation) {
	t.delegations.remove(d)
	if d.isForOneCall() {
		hook.Details.Lower()
	}
}

// asDelegate gives a worker's call to the oldest delegation that expects it, or else to the newest that covers all.
func (t *Tracer) asDelegate(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var found *delegation
	for _, d := range t.delegations.members {
		isItsWorker := d.Context == c.Context && slices.ContainsFunc(d.Functions, c.Site.Has)
		if !isItsWorker {
			continue
		}
		if !d.isForOneCall() {
			found = d
		} else if d.expected == (outcome.Queued{API: c.row.api, Bytes: int64(c.arg(size))}) {
			t.dropDelegation(d)
			found = d
			break
		}
	}
	if found != nil {
		c.Who = found.who
		c.Site = stack.Join(c.Site, found.site)
	}
}

// expectsCopy reports whether a worker has yet to make a copy for a scope.
func (t *Tracer) expectsCopy(s *ledger.Scope) bool {
	if t.delegations.isEmpty() {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.delegations.members, func(d *delegation) bool {
		return d.expected.Bytes > 0 && d.scope.Within(s)
	})
}
