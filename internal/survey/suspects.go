package survey

import (
	"time"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
)

// This file chooses the suspects.

// repeats holds the repeat of each suspect, by its place in ending.Tests.
type repeats map[int]*repeat

// explain reports whether the repeats of some tests left as much as a leftover has, on its line.
// Less is not enough, since all that a worker makes has one line.
func (all repeats) explain(l leftover, tests []int) bool {
	var seen ledger.Amount
	for _, test := range tests {
		if all[test] != nil {
			seen = seen.Plus(all[test].Seen[l.Line])
		}
	}
	return seen.Count > 0 && seen.Count >= l.Count && seen.Bytes >= l.Bytes
}

// lateSuspectsOf is for the leftovers that the first repeats did not bring back.
// Each may be the late work of a test that had ended.
func (s *supervisor) lateSuspectsOf(e *ending, first repeats) map[int]*suspect {
	const margin = 100 * time.Millisecond
	suspects := map[int]*suspect{}
	for _, l := range e.Leftovers {
		for _, earlier := range l.Earlier {
			if first.explain(l, l.Tests) || e.Tests[earlier.Test].Failed {
				continue
			}
			sus := s.suspectIn(suspects, e, earlier.Test)
			sus.Lines, sus.MayLeak = appendNew(sus.Lines, l.Line), true
			sus.Wait = max(sus.Wait, earlier.Wait+margin)
		}
	}
	for test, sus := range suspects {
		if first[test] != nil && s.Repeat != defaultRepeat {
			sus.Most -= first[test].Runs
		}
	}
	return suspects
}

// suspectsOf returns the tests that were running when a leftover was made, and those whose peak is in question.
func (s *supervisor) suspectsOf(e *ending, file baseline.File) map[int]*suspect {
	suspects := map[int]*suspect{}
	for _, l := range e.Leftovers {
		for _, test := range l.Tests {
			if (l.Fate == suspected || l.Fate == overhead) && !e.Tests[test].Failed {
				sus := s.suspectIn(suspects, e, test)
				sus.Lines = appendNew(sus.Lines, l.Line)
				sus.MayLeak = sus.MayLeak || l.Fate == suspected
			}
		}
	}
	for i, test := range e.Tests {
		if test.Failed {
			continue
		}
		if test.Grew {
			s.suspectIn(suspects, e, i).MayLeak = true
		}
		limit, isRecorded := file[e.checkOf(test)][peakKey]
		mayExceed := isRecorded && test.Peak.Most > limit && (test.Peak.Doubt == "" || test.Peak.Bytes > limit)
		isToRecord := e.Updating && s.Peaks && test.Result.Used && !test.Skipped && test.Peak.Doubt == ""
		if mayExceed || isToRecord {
			s.suspectIn(suspects, e, i).AboutPeak = true
		}
	}
	for _, l := range e.Leftovers {
		for _, test := range l.earlierTests() {
			if sus := suspects[test]; sus != nil {
				sus.mayOutlast = true
			}
		}
	}
	return suspects
}

// suspectIn adds the test if it is missing.
func (s *supervisor) suspectIn(suspects map[int]*suspect, e *ending, test int) *suspect {
	if suspects[test] == nil {
		record, most := e.Tests[test], s.Repeat
		if most == defaultRepeat {
			most = max(mostRuns, record.Runs) // or a leak that -count brought out might not come back
		}
		suspects[test] = &suspect{
			Test: record.ID, Most: most, Took: record.Took,
			SkippedAt: record.SkippedAt, index: test,
			AwaitsFrees: s.Repeat != defaultRepeat, // which leaves no runs for another try
		}
	}
	return suspects[test]
}
