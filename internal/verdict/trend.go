package verdict

import (
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
)

// Shape is what the measured runs show of some growth.
type Shape uint8

// From the most harmless to the gravest.
const (
	Flat        Shape = iota // no measured run added to it
	LevelledOff              // some did, and then it stopped for much longer than it ever had
	Undecided                // the runs do not tell
	Growing                  // each of the last ledger.TellingRuns added to it
)

// Trend is how something grew from run to run.
type Trend struct {
	Shape
	Grew        int // how many of the measured runs added to it
	First, Last int // of those
	inARow      int // how many of those end with Last, with no pause
}

// TrendOf reads the growth of a check that had so many measured runs.
func TrendOf(g ledger.Growth, runs int) Trend {
	var t Trend
	longestStep := 1 // from one run that added to the next
	for _, run := range slices.Sorted(maps.Keys(g)) {
		switch {
		case run < 1 || g[run] <= 0:
			continue
		case t.Grew == 0:
			t.First = run
		case run > t.Last+1:
			longestStep = max(longestStep, run-t.Last)
			t.inARow = 0
		}
		t.inARow++
		t.Grew++
		t.Last = run
	}
	// An arena that doubles takes twice as long for each step. And what began late may only be slow.
	enoughQuiet := 2 * longestStep
	if t.First > 1 {
		enoughQuiet++
	}
	switch quiet := runs - t.Last; {
	case t.Grew == 0:
		t.Shape = Flat
	case quiet == 0 && t.inARow >= ledger.TellingRuns:
		t.Shape = Growing
	case quiet >= enoughQuiet:
		t.Shape = LevelledOff
	default:
		t.Shape = Undecided
	}
	return t
}

// outweighs reports whether more runs added to it than made garbage.
func (t Trend) outweighs(garbage ledger.RunSpan) bool { return t.Grew > garbage.Last-garbage.First+1 }

// onlyTheNewestAreLeft reports whether all before the growth became garbage, and nothing since. That
// is how a full cache looks when it leaves what it evicts to a finalizer: its contents are the last runs'.
// It must have turned over once, or a little garbage would excuse any growth after it.
func (t Trend) onlyTheNewestAreLeft(garbage ledger.RunSpan) bool {
	cameBefore := garbage.First > 0 && garbage.First < t.First && garbage.Last <= t.First
	return cameBefore && !t.outweighs(garbage)
}

// onlyTheNewestWereFreed reports whether the growth ends just where the garbage begins. That is how
// a cache looks that leaks what it evicts, once a hook has emptied it: the last runs were not quiet.
// A full pool that leaves its overflow to a finalizer looks the same, until its garbage outweighs its growth.
func (t Trend) onlyTheNewestWereFreed(garbage ledger.RunSpan, runs int) bool {
	beginsAtLast := garbage.First == t.Last+1 || garbage.First == t.Last && t.Grew > 1
	return t.Grew > 0 && t.Last < runs && beginsAtLast && garbage.Last == runs
}

// beside corrects a trend for the garbage that the same line made.
func (t Trend) beside(garbage ledger.RunSpan, runs int) Trend {
	switch {
	case t.Shape == Growing && t.onlyTheNewestAreLeft(garbage):
		t.Shape = Undecided
	case t.onlyTheNewestWereFreed(garbage, runs) && t.inARow >= ledger.TellingRuns && t.outweighs(garbage):
		t.Shape = Growing
	case t.onlyTheNewestWereFreed(garbage, runs):
		t.Shape = Undecided
	}
	return t
}
