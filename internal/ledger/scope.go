package ledger

import (
	"slices"
	"strconv"
)

// Config describes a scope.
type Config struct {
	Name          string
	Main          bool // it encloses all others, and gets what is none of theirs
	OwnGoroutines bool
	Streams       []uintptr
}

// Scope is a block whose allocations are charged to it. Only the ledger touches its fields.
type Scope struct {
	parent *Scope
	depth  int16
	label  string
	name   string
	*state // nil once closed: entries can outlive a scope by far
}

// scopes is the ledger's index of open scopes.
type scopes struct {
	main        *Scope
	open        []*Scope // without main
	byLabel     map[string]*Scope
	byGoroutine map[uint64][]*Scope // innermost last
	byStream    map[uintptr][]*Scope
	opened      uint64
	known       knownOverlaps
}

// Label is what the opening goroutine, and so those that it starts, must carry.
// It is a path, so that a goroutine which outlives its scope falls to the one around it.
func (s *Scope) Label() string { return s.label }

// outward yields the open scopes from s to the outermost. s may be nil.
func (s *Scope) outward(yield func(*Scope) bool) {
	for ; s != nil; s = s.parent {
		if s.state != nil && !yield(s) {
			return
		}
	}
}

// nearest returns the first scope of outward, or nil.
func (s *Scope) nearest() *Scope {
	for s != nil && s.state == nil {
		s = s.parent
	}
	return s
}

func (s *Scope) within(outer *Scope) bool {
	for s != nil && s != outer {
		s = s.parent
	}
	return s != nil
}

// Open starts a scope on who's goroutine, inside the scope that the goroutine belongs to.
func (l *Ledger) Open(who Who, config Config) *Scope {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.active.Add(1)
	s := &Scope{name: config.Name, state: &state{config: config, goroutine: who.Goroutine}}
	s.entries.scope = s
	if config.Main && l.main == nil {
		l.main = s
		return s
	}
	l.opened++
	s.depth, s.label = 1, strconv.FormatUint(l.opened, 10)
	if s.parent = l.scopeOf(who); s.parent != nil {
		s.depth, s.label = s.parent.depth+1, s.parent.label+"/"+s.label
	} else {
		s.parent = l.main
	}
	others := len(l.open)
	for outer := range s.parent.outward {
		outer.inner++
		outer.related++
		if outer != l.main {
			others--
		}
	}
	s.usage.Overlapped = others > 0
	s.related = l.opened

	s.slot = len(l.open)
	l.open = append(l.open, s)
	l.byLabel[s.label] = s
	l.byGoroutine[s.goroutine] = append(l.byGoroutine[s.goroutine], s)
	for _, stream := range config.Streams {
		l.byStream[stream] = append(l.byStream[stream], s)
	}
	l.known = knownOverlaps{}
	return s
}

func (l *Ledger) unregister(s *Scope) {
	l.active.Add(-1)
	if s == l.main {
		l.main = nil
		return
	}
	s.usage.Overlapped = s.usage.Overlapped || s.related != l.opened
	for outer := range s.parent.outward {
		outer.inner--
	}
	last := l.open[len(l.open)-1]
	l.open[s.slot], last.slot = last, s.slot
	l.open = slices.Delete(l.open, len(l.open)-1, len(l.open))
	delete(l.byLabel, s.label)
	remove(l.byGoroutine, s.goroutine, s)
	for _, stream := range s.config.Streams {
		remove(l.byStream, stream, s)
	}
	l.known = knownOverlaps{}
}

func remove[K comparable](index map[K][]*Scope, key K, s *Scope) {
	if index[key] = slices.DeleteFunc(index[key], func(o *Scope) bool { return o == s }); len(index[key]) == 0 {
		delete(index, key)
	}
}

// WarmUp starts or ends the part of a scope that is recorded but not charged.
func (l *Ledger) WarmUp(s *Scope, on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.warming, s.collecting = on, false
	l.known = knownOverlaps{}
}

// NextRun starts a measured run.
func (l *Ledger) NextRun(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.endRun()
	s.usage.Runs++
	s.timeline.markRun(s.usage.Runs)
}

// Collecting says that frees of the scope's entries are from now on the doing of a
// garbage collection, or no longer are.
func (l *Ledger) Collecting(s *Scope, on bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s = s.nearest(); s != nil {
		s.collecting = on
	}
}

// ScopeOf returns the innermost open scope of a goroutine, or nil.
func (l *Ledger) ScopeOf(who Who) *Scope {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.scopeOf(who)
}

// Left reports whether reclaim could still free something of the scope's,
// and gives a number that moves whenever it does.
func (l *Ledger) Left(s *Scope) (left bool, progress uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e := range l.entriesOf(s) {
		if !e.torn && (s.warming || !e.keptFor(s)) {
			return true, s.settled
		}
	}
	return slices.ContainsFunc(s.overlaps, func(c *overlap) bool { return c.entries.head != nil }), s.settled
}

// entriesOf yields what s and the open scopes inside it have yet to judge.
func (l *Ledger) entriesOf(s *Scope) func(func(*entry) bool) {
	return func(yield func(*entry) bool) {
		holders := []*Scope{s}
		for i := 0; s.inner > 0 && i < len(l.open); i++ {
			if o := l.open[i]; o != s && o.within(s) {
				holders = append(holders, o)
			}
		}
		for _, holder := range holders {
			for e := range holder.entries.all {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// Contexts returns the contexts that the scope has used.
func (l *Ledger) Contexts(s *Scope) []uintptr {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(s.contexts)
}

// Around returns the open scopes around s that are not warming up.
func (l *Ledger) Around(s *Scope) (around []*Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for outer := range s.parent.outward {
		if !outer.warming {
			around = append(around, outer)
		}
	}
	return around
}

// Close ends a scope. If its survivors are judged nobody judges them again;
// otherwise they pass to the scope around it.
func (l *Ledger) Close(s *Scope, judged bool) *Usage {
	l.mu.Lock()
	l.unregister(s)
	survivors, kept, doubted := grouper{}, grouper{}, grouper{}
	for _, c := range s.overlaps {
		c.waiting--
		for e := range c.entries.all {
			if c.waiting > 0 || c.warming {
				doubted.add(l.groupOf(e), e, e.size)
			}
			if c.waiting == 0 {
				e.unlist()
			}
			if c.waiting == 0 && !c.warming {
				s.hold(e)
			}
		}
	}
	outer := s.parent.nearest()
	for e := range l.entriesOf(s) {
		s.spend(e)
		isKept := e.keptFor(s)
		if isKept && !e.torn {
			kept.add(groupKey{site: e.site, device: e.device, kind: e.kind}, e, e.size)
		} else if !isKept {
			survivors.add(l.groupOf(e), e, e.size-e.offset)
		}
		if !judged && e.list.scope != s {
			continue // its own scope, which is still open, will judge it
		}
		e.unlist()
		if outer != nil && (isKept || !judged) {
			outer.hold(e)
		}
	}
	b := s.state
	s.state = nil
	l.mu.Unlock()

	r := b.finish()
	r.Survivors, r.Kept, r.Doubted = survivors.holdings(), kept.holdings(), doubted.holdings()
	return r
}

func (s *Scope) hold(e *entry) {
	e.run = int32(s.usage.Runs)
	s.entries.add(e)
}

// earn notes the free of a warm-up entry, which offsets a survivor from the same site.
func (s *Scope) earn(e *entry) {
	if s.credits == nil {
		s.credits = map[string]int64{}
	}
	s.credits[e.site.Key()] += e.units()
}

func (s *Scope) spend(e *entry) {
	if len(s.credits) == 0 || e.keptFor(s) || e.torn || e.site.IsMerged() {
		return
	}
	spent := min(s.credits[e.site.Key()], e.units()-e.offset)
	e.offset += spent
	s.credits[e.site.Key()] -= spent
}
