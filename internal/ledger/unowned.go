package ledger

import "slices"

// Shared work that no open scope encloses is on no list, and each scope that it may be for can only doubt.
// Once they have all closed and it is still alive, it is a leak of the package's.

// Claim is what a closed scope made of the shared work that may be its own.
type Claim struct {
	Scope     *Scope
	InDoubt   bool            // that work could have broken its limit
	Permitted map[string]bool // the lines, by Site.Line, from which its options permit leaks
}

// covers reports whether a shared entry may be the claim's.
func (c *Claim) covers(e *entry) bool {
	if !c.Scope.wasRunning(e.seq) {
		return false
	}
	return ownership{scope: e.origin, group: e.shared.group}.relationTo(c.Scope) != Anothers
}

// isUnowned reports whether some claim is in doubt over a shared entry, none permits it, and no scope is left to
// judge it. What was made during any warm-up may be that warm-up's cache.
func isUnowned(e *entry, claims []Claim) bool {
	if e.list != nil || e.isOverhead() || e.shared.judged || e.shared.duringWarmup {
		return false
	}
	line := e.site.Line()
	doubts := func(c Claim) bool { return c.InDoubt && c.covers(e) }
	permits := func(c Claim) bool { return c.Permitted[line] && c.covers(e) }
	return slices.ContainsFunc(claims, doubts) && !slices.ContainsFunc(claims, permits)
}

func (l *Ledger) unowned(claims []Claim) (all []*entry) {
	for shared := l.newestShared; shared != nil; shared = shared.older {
		if isUnowned(shared.entry, claims) {
			all = append(all, shared.entry)
		}
	}
	return all
}

// HasUnowned reports whether Adopt would find anything.
func (l *Ledger) HasUnowned(claims []Claim) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unowned(claims)) > 0
}

// Adopt gives the root scope, which must be open, the shared entries that the claims leave without
// an owner. For each claim, it returns whether any of those may be its own.
func (l *Ledger) Adopt(claims []Claim) (mayOwn []bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unowned := l.unowned(claims)
	for _, e := range slices.Backward(unowned) {
		l.root.hold(e)
	}
	l.root.warmFrees, l.unlistedWarmFrees = l.unlistedWarmFrees, nil
	for _, c := range claims {
		mayOwn = append(mayOwn, slices.ContainsFunc(unowned, c.covers))
	}
	return mayOwn
}
