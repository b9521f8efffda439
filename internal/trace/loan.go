package trace

import (
	"slices"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// loan is a waiting goroutine's identity, lent to the worker that acts for it.
type loan struct {
	context uintptr
	workers []string
	who     ledger.Who
	site    *stack.Site
}

type loans struct {
	current []*loan
	lent    atomic.Int32
}

// Lend makes the calls in a context that have one of the named functions on their
// stack count as the caller's, with the caller's stack beneath theirs, until end is called.
func (t *Tracer) Lend(context uintptr, workers []string) (end func()) {
	l := &loan{context, workers, t.who(), t.sites.Caller()}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.current = append(t.current, l)
	t.lent.Add(1)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.current = slices.DeleteFunc(t.current, func(o *loan) bool { return o == l })
		t.lent.Add(-1)
	}
}

func (t *Tracer) borrow(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, l := range t.current {
		if l.context == c.Context && slices.ContainsFunc(l.workers, c.Site.Has) {
			c.Who, c.Site = l.who, t.sites.Join(c.Site, l.site)
			return
		}
	}
}
