package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/stack"
)

// A scope's verdict comes after it has closed, and may bear on the entries that it has handed on.
//
// Shared work that no open scope encloses is on no list, and each scope that it may be for can only
// doubt. Once they have all closed and it is still alive, it is unowned: a leak of the package's.

// Lines is a set of sites, by Site.Line. The zero value is empty.
type Lines map[string]bool

// Add adds a site's line.
func (lines *Lines) Add(site *stack.Site) {
	if *lines == nil {
		*lines = Lines{}
	}
	(*lines)[site.Line()] = true
}

// Withdraw takes back what a closed scope has handed on from some lines, so that it is no growth of an outer run.
func (l *Ledger) Withdraw(s *Scope, lines Lines) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !s.insideManyRuns || !s.around().isOpen() {
		return
	}
	for e := range s.around().entries.all {
		if e.origin.Within(s) && lines[e.site.Line()] {
			e.unlist()
		}
	}
}

// MarkOutgrown records that the shared overhead from some lines went on growing in the runs of a closed scope.
func (l *Ledger) MarkOutgrown(s *Scope, lines Lines) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for shared := l.newestShared; shared != nil && shared.entry.seq > s.start; shared = shared.older {
		if e := shared.entry; !shared.duringWarmup && s.mayOwn(e) && lines[e.site.Line()] {
			e.outgrown = true
		}
	}
}

// mayOwn reports whether a shared entry may be the scope's, which need not be open.
func (s *Scope) mayOwn(e *entry) bool {
	return s.wasRunning(e.seq) && ownership{scope: e.origin, group: e.shared.group}.relationTo(s) != Anothers
}

// Candidate is a closed scope that shared work may be for, and what it made of that work.
type Candidate struct {
	Scope     *Scope
	InDoubt   bool  // that could have broken its limit
	Passed    bool  // it could not
	Permitted Lines // by its options, however much
}

// isUnowned reports whether some candidate is in doubt over a shared entry, none permits it, and no scope is left
// to judge it. What was made during any warm-up may be that warm-up's cache.
func isUnowned(e *entry, candidates []Candidate) bool {
	if e.list != nil || e.isKeptOverhead() || e.shared.judged || e.shared.duringWarmup {
		return false
	}
	line := e.site.Line()
	doubts := func(c Candidate) bool { return c.InDoubt && c.Scope.mayOwn(e) }
	permits := func(c Candidate) bool { return (c.Passed || c.Permitted[line]) && c.Scope.mayOwn(e) }
	return slices.ContainsFunc(candidates, doubts) && !slices.ContainsFunc(candidates, permits)
}

func (l *Ledger) unowned(candidates []Candidate) (all []*entry) {
	for shared := l.newestShared; shared != nil; shared = shared.older {
		if isUnowned(shared.entry, candidates) {
			all = append(all, shared.entry)
		}
	}
	return all
}

// Unowned returns what Adopt would find.
func (l *Ledger) Unowned(candidates []Candidate) []Holding {
	l.mu.Lock()
	var all grouper
	for _, e := range l.unowned(candidates) {
		all.addWhole(e)
	}
	l.mu.Unlock()
	return all.holdings()
}

// Adopt gives an open scope the unowned entries. For each candidate, it returns whether any of those may be its own.
func (l *Ledger) Adopt(s *Scope, candidates []Candidate) (mayOwn []bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unowned := l.unowned(candidates)
	for _, e := range slices.Backward(unowned) {
		s.hold(e)
	}
	s.warmFrees, l.unlistedWarmFrees = l.unlistedWarmFrees, nil
	for _, c := range candidates {
		mayOwn = append(mayOwn, slices.ContainsFunc(unowned, c.Scope.mayOwn))
	}
	return mayOwn
}
