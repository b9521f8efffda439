package ledger

import (
	"slices"

	"github.com/gpumem/gpumem/internal/known"
)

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
	runStarts []uint64 // by the ledger's clock
	runsEnded bool
	turnover  grouper
}

// NextRun starts a measured run.
func (l *Ledger) NextRun(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accrue(s)
	s.endRun()
	l.nextRound(s)
	if s.config.LimitsPinned && s.usage.Runs == 0 {
		l.notePinnedSlabs(s)
	}
	s.usage.Runs++
	s.countRunStart(l.clock, l.hasUsersPools)
	s.runStarts = append(s.runStarts, l.clock)
}

// EndRuns ends the last measured run. What is freed from then on was garbage.
func (l *Ledger) EndRuns(s *Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s.runsEnded = true
}

// runOf returns the run of s that made an entry, or 0 if that came before the measured runs.
func (s *Scope) runOf(e *entry) int {
	if e.list == &s.entries {
		return int(e.run)
	}
	startedBefore, _ := slices.BinarySearch(s.runStarts, e.seq)
	return startedBefore
}

// RunSpan is the first and the last of some measured runs. It is zero for none.
type RunSpan struct{ First, Last int }

// With returns the span that covers another too.
func (s RunSpan) With(other RunSpan) RunSpan {
	if s.First == 0 || other.First == 0 {
		return RunSpan{s.First + other.First, s.Last + other.Last}
	}
	return RunSpan{min(s.First, other.First), max(s.Last, other.Last)}
}

// noteTurnover is for a freed entry that was the scope's, or may have been. What a finalizer or reclaim frees
// was let go of at some unknown time before, so it cancels no run's growth, and is only noted as garbage.
func (s *Scope) noteTurnover(e *entry, byFinalizer bool) {
	run := s.runOf(e)
	isGarbage := byFinalizer || s.runsEnded
	if !isGarbage && run == s.usage.Runs {
		return // as nearly all are
	}
	h := s.turnover.holding(holdingKey{Facts: Facts{Use: e.use}, site: e.site, device: e.device, kind: e.kind})
	if isGarbage {
		h.Garbage = h.Garbage.With(RunSpan{run, run})
		return
	}
	h.Growth.Add(run, e.units())
	h.Growth.Add(s.usage.Runs, -e.units())
}

// mayBeGrowth reports whether an entry could show that something goes on growing, whatever its excuse.
func (s *Scope) mayBeGrowth(e *entry) bool { return s.usage.Runs >= TellingRuns && s.runOf(e) > 0 }

// blocksInNewSlabs adds up the live blocks that lie in the slabs which the runs of s added, by those slabs' lines.
// That takes a look at all of the process's blocks, so it is left out unless some slab is among what is alive.
func (l *Ledger) blocksInNewSlabs(s *Scope, alive *grouper) map[string]int64 {
	if !s.config.ManyRuns || !alive.has(known.Slab) {
		return nil
	}
	bytes := map[string]int64{}
	for block := range l.blocks.all {
		if s.runOf(block) == 0 {
			continue
		}
		l.slabsAt(block.id, block.id+uintptr(block.size), func(slab *entry) {
			if slab != block && s.runOf(slab) > 0 {
				bytes[slab.site.Line()] += block.size
			}
		})
	}
	return bytes
}
