package trace

import (
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// delegation is a waiting goroutine for which a worker acts.
type delegation struct {
	context uintptr
	workers []string
	who     ledger.Who
	site    *stack.Site
}

type delegations struct {
	current   []*delegation
	delegated atomic.Int32
}

// Delegate implements source.Delegator.
func (t *Tracer) Delegate(context uintptr, workers []string) (end func()) {
	l := &delegation{context, workers, t.who(), t.sites.Caller()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = append(t.current, l)
	t.delegated.Add(1)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.current = slices.DeleteFunc(t.current, func(o *delegation) bool { return o == l })
		t.delegated.Add(-1)
	}
}

func (t *Tracer) asDelegate(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.current {
		if l.context == c.Context && slices.ContainsFunc(l.workers, c.Site.Has) {
			c.Who, c.Site = l.who, t.sites.Join(c.Site, l.site)
			return
		}
	}
}
