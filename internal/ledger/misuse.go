package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// A misuse of the driver may leave nothing alive, so it is told to the scope in which it happens.

// RefusedFree is the frees from one site that the driver refused with the same error.
type RefusedFree struct {
	Site  *stack.Site
	Code  int
	First *stack.Site // that had freed the same already, or nil
	Count int
}

// EndedContext is a context that a scope ended while it held memory which was not the scope's to give up.
type EndedContext struct {
	Site *stack.Site
	Lost []Holding
}

// MisuseNotes is those of one scope, which unlike a Layer's Misuse fail nothing.
// Each list has at most maxMisuses.
type MisuseNotes struct {
	RefusedFrees  []RefusedFree
	EndedContexts []EndedContext
}

func (m *MisuseNotes) addRefused(free RefusedFree) {
	i := slices.IndexFunc(m.RefusedFrees, func(f RefusedFree) bool { return f.Site == free.Site && f.Code == free.Code })
	if i >= 0 {
		m.RefusedFrees[i].Count += free.Count
	} else if len(m.RefusedFrees) < maxMisuses {
		m.RefusedFrees = append(m.RefusedFrees, free)
	}
}

func (m *MisuseNotes) addEnded(context EndedContext) {
	if len(m.EndedContexts) < maxMisuses {
		m.EndedContexts = append(m.EndedContexts, context)
	}
}

func (m *MisuseNotes) addAll(other MisuseNotes) {
	for _, free := range other.RefusedFrees {
		m.addRefused(free)
	}
	for _, context := range other.EndedContexts {
		m.addEnded(context)
	}
}

// eachToTell calls f for the scope that a call is charged to, and for those that it may be for.
func (l *Ledger) eachToTell(o ownership, f func(*Scope)) {
	if o.scope.isOpen() {
		f(o.scope)
	}
	l.eachCandidate(o, f)
}

// Refused records a free that the driver refused. first is the site that had freed the same already, or nil.
func (l *Ledger) Refused(c *Call, code int, first *stack.Site) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.eachToTell(l.owner(c), func(s *Scope) {
		s.usage.addRefused(RefusedFree{Site: c.Site, Code: code, First: first, Count: 1})
	})
}

// noteLost tells the scopes of a call that its context is about to take memory with it. What a scope made in
// its measured runs is left out: that stays its leak.
func (l *Ledger) noteLost(c *Call, memory []*entry, o ownership) {
	l.eachToTell(o, func(s *Scope) {
		var lost grouper
		for _, e := range memory {
			isOwn := e.seq > s.start && e.origin.Within(s) && (s.warming || !e.isWarmFor(s))
			if !isOwn {
				lost.addWhole(e)
			}
		}
		if lost.byKey != nil {
			s.usage.addEnded(EndedContext{c.Site, lost.unmerged()})
		}
	})
}
