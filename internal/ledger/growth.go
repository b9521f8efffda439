package ledger

// What a library keeps for itself is told from a leak by how it grows from run to run. The growth of a site is
// that of its holdings plus its turnover, which are the entries that outlived their run and were freed in a later one.
// A cache that evicts one entry for each that it adds has holdings from its last runs, and its turnover cancels them.

// TellingRuns is how many measured runs it takes to show that something goes on growing.
const TellingRuns = 3

// Growth is how many units some entries added in each run: bytes, or a count of handles.
// Measured runs count from 1, and 0 is all that came before them.
type Growth map[int]int64

// Add adds units to a run. They may be negative.
func (g Growth) Add(run int, units int64) {
	g[run] += units
	if g[run] == 0 {
		delete(g, run) // so that a steady turnover takes no memory, however many runs there are
	}
}

// Merge adds all of another growth.
func (g Growth) Merge(other Growth) {
	for run, units := range other {
		g.Add(run, units)
	}
}

// runs is the part of a scope's state that is about its measured runs.
type runs struct {
	latestStarts [TellingRuns]uint64 // by the ledger's clock, newest first
	runsEnded    bool
	turnover     grouper
}

// NextRun starts a measured run.
func (l *Ledger) NextRun(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accrue(s)
	s.endRun()
	s.usage.Runs++
	s.countRunStart()
	copy(s.latestStarts[1:], s.latestStarts[:])
	s.latestStarts[0] = l.clock
}

// EndRuns ends the last measured run. What is freed from then on was garbage, and is no turnover.
func (l *Ledger) EndRuns(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.runsEnded = true
}

// runOf returns the run of s that made an entry. Of one that s does not list, it knows only the
// last TellingRuns, and returns 0 for any earlier.
func (s *Scope) runOf(e *entry) int {
	if e.list == &s.entries {
		return int(e.run)
	}
	for back, start := range s.latestStarts {
		if e.seq > start {
			return max(s.usage.Runs-back, 0)
		}
	}
	return 0
}

// noteTurnover is for an entry of the scope's that the program has freed. A finalizer's free must not
// come here: it comes at any time, and a burst of those would hide that a run leaked.
func (s *Scope) noteTurnover(e *entry) {
	if int(e.run) == s.usage.Runs || s.runsEnded {
		return
	}
	key := holdingKey{Facts: Facts{Use: e.use}, site: e.site, device: e.device, kind: e.kind}
	growth := s.turnover.holding(key).Growth
	growth.Add(int(e.run), e.units())
	growth.Add(s.usage.Runs, -e.units())
}

// mayBeGrowth reports whether an entry could show that something goes on growing, whatever its excuse.
func (s *Scope) mayBeGrowth(e *entry) bool {
	return s.usage.Runs >= TellingRuns && s.runOf(e) == s.usage.Runs
}
