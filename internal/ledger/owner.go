package ledger

import (
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/stack"
)

// Claim is how sure a scope is that an event is its own.
type Claim uint8

// From the surest to the least sure.
const (
	Own        Claim = iota // from the opening goroutine, a subtest or a named stream
	Descendant              // from a goroutine started beneath the scope, which others may use too
	Stray                   // from another goroutine or thread, with no other scope in question
	Doubted                 // from another goroutine or thread, with several scopes in question
)

type ownership struct {
	scope   *Scope // charged, with those around it; may be nil
	overlap *overlap
	claim   Claim
}

// overlap is the scopes that were open together at some time.
type overlap struct {
	members    []*Scope
	single     bool   // they nest in one line
	strayOwner *Scope // if so, who takes strays
	candidates []*Scope
	counted    []*Scope // the candidates that were not warming up
	warming    bool     // one was, so a survivor may be its cache

	entries list // the doubted ones
	waiting int  // candidates that have entries to answer for and are still open
}

// knownOverlaps are made when an event first needs them, and hold until the open scopes change.
type knownOverlaps struct {
	everyone *overlap
	namers   map[uintptr]*overlap // by stream
}

func (s *Scope) takesStrays() bool { return !s.config.OwnGoroutines && len(s.config.Streams) == 0 }

func newOverlap(members []*Scope, candidate func(*Scope) bool) *overlap {
	c := &overlap{members: slices.Clone(members)}
	innermost := slices.MaxFunc(members, func(a, b *Scope) int { return int(a.depth - b.depth) })
	c.single = !slices.ContainsFunc(members, func(s *Scope) bool { return !innermost.within(s) })
	for _, s := range members {
		if !candidate(s) {
			continue
		}
		c.candidates = append(c.candidates, s)
		if c.strayOwner == nil || s.depth > c.strayOwner.depth {
			c.strayOwner = s
		}
		if s.warming {
			c.warming = true
		} else {
			c.counted = append(c.counted, s)
		}
	}
	return c
}

// charged yields the open scopes whose limits a doubted event could break.
func (c *overlap) charged(yield func(*Scope) bool) {
	for _, s := range c.counted {
		if s.state != nil && !yield(s) {
			return
		}
	}
}

// rivals returns the names of the scopes that the entry may belong to, other than its own.
func (c *overlap) rivals(e *entry) (names []string) {
	if e.claim == Doubted {
		for _, s := range c.candidates {
			names = append(names, s.name)
		}
	} else {
		for _, s := range c.members {
			if !e.origin.within(s) && !s.within(e.origin) {
				names = append(names, s.name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *Ledger) everyone() *overlap {
	if l.known.everyone == nil {
		l.known.everyone = newOverlap(l.open, (*Scope).takesStrays)
	}
	return l.known.everyone
}

func (l *Ledger) namersOf(stream uintptr) *overlap {
	if l.known.namers == nil {
		l.known.namers = map[uintptr]*overlap{}
	}
	if l.known.namers[stream] == nil {
		l.known.namers[stream] = newOverlap(l.byStream[stream], func(*Scope) bool { return true })
	}
	return l.known.namers[stream]
}

func (l *Ledger) scopeOf(who Who) *Scope {
	if opened := l.byGoroutine[who.Goroutine]; len(opened) > 0 {
		return opened[len(opened)-1]
	}
	for label := who.Label; label != ""; label = label[:max(0, strings.LastIndexByte(label, '/'))] {
		if s := l.byLabel[label]; s != nil {
			return s
		}
	}
	return nil
}

// owner applies the rules of docs/how-it-works.md, "Whose allocation". It also
// moves the call to its stream's context, which need not be the current one.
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
	if len(l.open) == 0 {
		return ownership{scope: l.main}
	}
	own := l.scopeOf(c.Who)
	if namers := l.byStream[c.Stream]; len(namers) > 0 && !slices.ContainsFunc(namers, own.within) {
		if len(namers) == 1 {
			return ownership{scope: namers[0]}
		}
		return l.among(l.namersOf(c.Stream), Own)
	}
	switch {
	case own != nil && (own.goroutine == c.Goroutine || c.Root == stack.Test):
		return ownership{scope: own}
	case own != nil:
		return ownership{own, l.everyone(), Descendant}
	case c.Root == stack.Test:
		return ownership{scope: l.main}
	}
	for _, made := range [...]*entry{stream, l.live[Context][c.Context]} {
		if made == nil {
			continue
		}
		if s := made.origin.nearest(); s != nil && s != l.main {
			return ownership{scope: s, claim: Stray}
		}
	}
	return l.among(l.everyone(), Stray)
}

func (l *Ledger) among(c *overlap, claim Claim) ownership {
	switch {
	case c.strayOwner == nil:
		return ownership{scope: l.main}
	case c.single:
		return ownership{scope: c.strayOwner, claim: claim}
	}
	if c.waiting == 0 {
		c.waiting = len(c.candidates)
		for _, s := range c.candidates {
			s.overlaps = append(s.overlaps, c)
		}
	}
	return ownership{l.main, c, Doubted}
}

// Claims reports whether a call would be charged to s, or could be.
func (l *Ledger) Claims(s *Scope, c *Call) (surely, doubted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	if o.claim == Doubted {
		return false, slices.Contains(o.overlap.counted, s)
	}
	for inner := range o.scope.outward {
		if inner.warming {
			break
		}
		if inner == s {
			return s.counts(c.Stream), false
		}
	}
	return false, false
}

// Owns reports whether a call is the work of s, whether or not it counts for budgets, or could be anybody's.
func (l *Ledger) Owns(s *Scope, c *Call) (surely, doubted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := l.owner(c)
	return o.claim != Doubted && o.scope.within(s), o.claim == Doubted
}
