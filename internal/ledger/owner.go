package ledger

import (
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/stack"
)

// This file applies the rules of docs/how-it-works.md, "Whose allocation".

type ownership struct {
	scope *Scope      // charged, with those around it
	stray bool        // that scope did not start the goroutine
	loose bool        // some scope may have left it out as not from its own goroutines
	group *strayGroup // set if it may be another scope's or test's
}

// homeOf returns the scope that a goroutine was started in or works for, and whether all its work is surely that scope's.
func (l *Ledger) homeOf(who *stack.Who) (home *Scope, sure bool) {
	if own := l.byGoroutine[who.Goroutine]; len(own) > 0 {
		return own[len(own)-1], true
	}
	sure = who.Explicit || who.Root == stack.Test
	for label := who.Label; label != ""; label = label[:max(0, strings.LastIndexByte(label, '/'))] {
		if s := l.byLabel[label]; s != nil {
			return s, sure
		}
	}
	if who.Explicit || len(l.byLabel) == 0 {
		return l.root, sure
	}
	// pprof.Do may have dropped the label.
	for k := who.Lineage(); k != nil && k.Parent != nil; k = k.Parent {
		for _, s := range slices.Backward(l.byGoroutine[k.Parent.ID]) {
			if sure && k.Test || s.config.Older != nil && !s.config.Older[k.ID] {
				return s, sure
			}
		}
	}
	return l.root, sure
}

// innermost returns the deepest scope that holds everything which is running inside from.
func (l *Ledger) innermost(from *Scope) *Scope {
	descend := func(s *Scope) *Scope {
		for len(s.inner) == 1 {
			s = s.inner[0]
		}
		return s
	}
	if l.tip == nil {
		l.tip = descend(l.root)
	}
	s := l.tip
	if !s.Within(from) {
		s = descend(from)
	}
	// A parallel test may have neighbours without a check.
	for depth := from.parallelDepth(); s != from && s.parallelDepth() > depth; {
		s = s.parent.nearest()
	}
	return s
}

// owner also moves the call to its stream's context, which need not be the current one.
func (l *Ledger) owner(c *Call) ownership {
	var stream *entry
	if c.Stream != 0 {
		stream = l.live[Stream][c.Stream]
	}
	if stream != nil && stream.context != 0 {
		c.Context = stream.context
		if !c.Placed {
			c.Device = int(stream.device)
		}
	}
	if len(l.byLabel) == 0 {
		return ownership{scope: l.root}
	}
	if s := l.tip; s != nil && s != l.root && len(s.inner)+len(l.byStream) == 0 && l.isPlainlyOwn(c, s) {
		return ownership{scope: s}
	}
	home, sure := l.homeOf(&c.Who)
	if c.Stream != 0 && len(l.byStream[c.Stream]) > 0 {
		if o, claimed := l.byName(c.Stream, home, sure); claimed {
			return o
		}
	}
	if sure {
		return ownership{scope: home}
	}
	return l.strayOwner(c, home, stream)
}

// isPlainlyOwn is a short way through the rules, for the innermost scope while the only others are around it.
func (l *Ledger) isPlainlyOwn(c *Call, s *Scope) bool {
	return c.Goroutine == s.goroutine || c.Label == s.label && l.paused == 0 && (c.Inline || s.parallelDepth() == 0)
}

// byName gives the work on a stream to the scope that names it.
func (l *Ledger) byName(stream uintptr, home *Scope, sure bool) (o ownership, claimed bool) {
	namers := l.byStream[stream]
	for _, s := range namers {
		s.name(stream).seen = true
	}
	if sure && slices.ContainsFunc(namers, home.Within) {
		return o, false
	}
	deepest := slices.MaxFunc(namers, func(a, b *Scope) int { return int(a.depth - b.depth) })
	if !slices.ContainsFunc(namers, func(s *Scope) bool { return !deepest.Within(s) }) {
		if home.Within(deepest) {
			deepest = home
		}
		return ownership{scope: deepest}, true
	}
	around := deepest
	for slices.ContainsFunc(namers, func(s *Scope) bool { return !s.Within(around) }) {
		around = around.parent.nearest()
	}
	return ownership{scope: around, stray: true, group: l.groupFor(groupID{scope: around, home: l.root, domain: around, stream: stream}, nil)}, true
}

func (l *Ledger) strayOwner(c *Call, home *Scope, stream *entry) ownership {
	l.notePauses()
	id, private := groupID{goroutine: c.Goroutine, home: home}, c.Inline && home != l.root
	for _, made := range [...]*entry{stream, l.live[Context][c.Context]} {
		if made == nil {
			continue
		}
		if maker := made.origin.nearest(); maker != l.root && maker != home && (maker.Within(home) || !private && !home.Within(maker)) {
			id, private = groupID{home: maker, handle: made.seq}, false
			break
		}
	}
	end := l.innermost(id.home)
	for id.scope = end; id.scope != id.home && id.scope.picky; {
		id.scope = id.scope.parent.nearest()
	}
	if id.domain = end; !private {
		for id.domain = l.innermost(l.root); !id.home.Within(id.domain) && !id.domain.Within(id.home); {
			id.domain = id.domain.parent.nearest()
		}
	}
	o := ownership{scope: id.scope, stray: id.scope != home, loose: !private || len(home.inner) > 0}
	if len(end.inner) > 0 || id.domain != end {
		o.group = l.groupFor(id, &c.Who)
	}
	return o
}

// Claims reports whether a call surely counts for s, or else whether it may be its own.
func (l *Ledger) Claims(s *Scope, c *Call) (surely, doubted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	for inner := range o.scope.outward {
		if inner.warming {
			return false, false
		}
		if inner == s {
			doubted = o.group != nil && o.group.mayBeAnothers(s)
			return !doubted && s.counts(c.Stream, l.clock), doubted
		}
	}
	return false, o.group != nil && !s.warming && o.group.mayBe(s)
}

// Owns reports whether a call is charged to s, whether or not it counts for budgets, or else whether it may be its own.
func (l *Ledger) Owns(s *Scope, c *Call) (surely, doubted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	surely = o.scope.Within(s)
	return surely, !surely && o.group != nil && o.group.mayBe(s)
}

// IsShared reports whether a call that is charged to s may be another test's.
func (l *Ledger) IsShared(s *Scope, c *Call) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	return o.group != nil && o.group.mayBeAnothers(s)
}
