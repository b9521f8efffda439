package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// A free tells the scopes that hold its entry more than that it is gone: whether a finalizer had
// to do it, whether it made room for a replacement of what a warm-up kept, or that it failed.

// reportFree tells the scopes that have yet to judge an entry how it ended.
func (l *Ledger) reportFree(e *entry, byFinalizer bool) {
	if e.shared != nil {
		l.reportSharedFree(e, byFinalizer)
	}
	if e.list == nil {
		return
	}
	holder := e.list.scope
	var collector *Scope
	for s := range holder.outward {
		s.settled++
		if s.collecting && collector == nil {
			collector = s
		}
	}
	holder.noteTurnover(e, byFinalizer)
	switch {
	case e.isWarmFor(holder):
		if !holder.warming {
			holder.warmFrees.add(e)
		}
	case !byFinalizer && collector == nil:
		// The program has freed it.
	case e.isOverhead():
		// It is in no figure.
	case e.mayBeAnothers(holder), e.inAnothersWarmup():
		// Its group has been told.
	case byFinalizer:
		finalizedEntry{holder, e.site, e.size, e.warmDepth}.count()
	default:
		collector.collected = append(collector.collected, finalizedEntry{holder, e.site, e.size, e.warmDepth})
	}
}

// reportSharedFree tells an entry's group, and the scopes that may own it without listing it.
func (l *Ledger) reportSharedFree(e *entry, byFinalizer bool) {
	if e.isOverhead() {
		for _, s := range l.withManyRuns {
			if s.mayAlsoOwn(e) {
				s.noteTurnover(e, byFinalizer)
			}
		}
	} else if byFinalizer || l.collecting > 0 {
		g := e.shared.group
		g.lastFinalized = max(g.lastFinalized, e.seq)
	}
	if e.list == nil && e.shared.duringWarmup && l.warming == 0 {
		l.unlistedWarmFrees.add(e)
	}
}

// warmFrees is the units, by Site.Line, that a warm-up made and a measured run freed.
// As much may take their place, from the same line.
type warmFrees map[string]int64

func (w *warmFrees) add(e *entry) {
	if *w == nil {
		*w = warmFrees{}
	}
	(*w)[e.site.Line()] += e.units()
}

// finalizedEntry is what is remembered of an entry that a finalizer freed, or may have.
type finalizedEntry struct {
	holder    *Scope
	site      *stack.Site
	size      int64
	warmDepth int32
}

func (f finalizedEntry) count() {
	for s := range f.holder.outward {
		if s.depth > f.warmDepth {
			s.siteRow(f.site).Finalized.add(f.size)
		}
	}
}

// AnyFinalized reports whether a finalizer has freed anything of an open scope's so far.
func (l *Ledger) AnyFinalized(s *Scope) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, row := range s.sites.byKey {
		if row.Finalized.Count > 0 {
			return true
		}
	}
	return false
}

// Collecting says that a garbage collection for the scope begins.
func (l *Ledger) Collecting(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.isOpen() && !s.collecting {
		s.collecting = true
		l.collecting++
	}
}

// Collected ends that. If any finalizer ran, all frees meanwhile count
// as the finalizers' doing, since one may have passed its work to a worker.
func (l *Ledger) Collected(s *Scope, finalizersRan bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !s.isOpen() || !s.collecting {
		return
	}
	if finalizersRan {
		for _, free := range s.collected {
			free.count()
		}
	}
	s.collecting, s.collected = false, nil
	l.collecting--
}

// FailedFree is a free that the driver refused.
type FailedFree struct {
	Site *stack.Site
	Code int
	id   uintptr
	tick uint64
}

const maxUnmatched = 64

// FreeFailed remembers a refused free, to show it beside the leak that it may cause.
// It reports whether an entry has that id.
func (l *Ledger) FreeFailed(c *Call, kind Kind, id uintptr, code int) (isLive bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	failure := &FailedFree{Site: c.Site, Code: code, id: id, tick: c.Tick}
	if e := l.find(kind, id); e != nil {
		e.failedFree = failure
		return true
	}
	if len(l.unmatched) == maxUnmatched {
		l.unmatched = slices.Delete(l.unmatched, 0, 1)
	}
	l.unmatched = append(l.unmatched, failure)
	return false
}

// failedFreeOf returns the latest refused free that was meant for an entry, or nil.
// One of an address inside the entry, or by the wrong function, matched nothing at the time.
func (l *Ledger) failedFreeOf(e *entry) *FailedFree {
	if e.failedFree != nil {
		return e.failedFree
	}
	for _, f := range slices.Backward(l.unmatched) {
		inside := e.id <= f.id && f.id-e.id < uintptr(e.units())
		if inside && f.tick >= e.tick {
			return f
		}
	}
	return nil
}
