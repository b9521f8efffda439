package ledger

import "github.com/gpumem/gpumem/internal/goruntime"

// A worker that other tests rely on would live on. So when a goroutine that a test
// started has ended, or a stream or context that it made, its work was that test's alone.

// mayEnd reports whether the end of the group's goroutine would settle whose its work is.
func (g *group) mayEnd() bool { return !g.private && g.lineage != nil && g.hasHome() }

// MayEnd reports whether s is in doubt over some goroutine whose end would settle
// that, and whether one of those is fresh: no check has waited for it yet.
func (l *Ledger) MayEnd(s *Scope) (some, fresh bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for g := range l.groupsInDoubt(s) {
		matters := !s.config.LeaksOnly || g.live > 0
		if !g.mayEnd() || !matters {
			continue
		}
		if !g.awaited {
			return true, true
		}
		some = true
	}
	return some, false
}

// NoteEnded takes a census, which may give nil, and makes private the groups whose
// goroutines have ended. If this is the last try, the rest are marked as awaited.
func (l *Ledger) NoteEnded(census func() goruntime.Census, lastTry bool) {
	l.mu.Lock()
	before := l.clock
	l.mu.Unlock()
	alive := census()
	if alive == nil && !lastTry {
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, g := range l.groups {
		g.awaited = g.awaited || lastTry
		censusCovers := alive != nil && g.lastEvent <= before // or it may have started since
		if censusCovers && g.mayEnd() && l.hasEnded(g.lineage, alive) {
			l.makePrivate(g)
		}
	}
}

// hasEnded reports whether a goroutine has ended, along with all those between it and its test or
// check. A server's handlers end too, but they work for anyone as long as the server lives.
func (l *Ledger) hasEnded(goroutine *goruntime.Lineage, alive goruntime.Census) bool {
	first := goroutine // that is alive or is a test
	for first != nil && !first.IsTest && !alive[first.ID] {
		first = first.Parent
	}
	if first == nil || first.IsTest {
		return true
	}
	return first != goroutine && len(l.byGoroutine[first.ID]) > 0
}

// handleEnded makes private the work on a stream or context that has ended.
func (l *Ledger) handleEnded(e *entry) {
	for g := l.newestGroup; g != nil && g.lastEvent > e.seq; {
		older := g.older
		if g.handle == e.seq {
			l.makePrivate(g)
		}
		g = older
	}
}

func (l *Ledger) makePrivate(g *group) {
	g.private = true
	l.frees++ // to those who wait for progress, this is as good as a free
	leavesNoDoubt := g.home != l.root && len(g.home.inner) == 0 && g.scope == g.home
	if leavesNoDoubt {
		l.unlinkGroup(g)
		delete(l.groups, g.groupID)
	}
}
