package survey

import (
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
)

// This file gives each leftover its place: it is a leak, known, or kept.

// keepRecordedCaches is for a test that cannot be repeated, and that has filled a cache because it came first.
// If the record says that its functions keep as much, that is the evidence which its repeat could not give.
func (t *trial) keepRecordedCaches(test int) {
	if !t.repeats[test].isSpoiled() || hasKnownLeaks(t.file[t.checkOf(t.Tests[test])]) || t.Updating {
		return
	}
	recorded, left := t.packageRecord(), baseline.Figures{}
	var caches []*leftover
	for i := range t.Leftovers {
		l := &t.Leftovers[i]
		if l.Fate != suspected || !slices.Contains(l.Tests, test) {
			continue
		}
		key, n := l.keptFigure()
		left[key] += n
		limit, isRecorded := recorded[key]
		isKnownLeak := !l.Sure && hasKnownLeaks(recorded)
		if !isRecorded || left[key] > limit || isKnownLeak {
			return
		}
		caches = append(caches, l)
	}
	for _, l := range caches {
		l.Fate, l.Earlier = kept, nil
		t.Tests[test].Fallback = nil
	}
}

func hasKnownLeaks(record baseline.Figures) bool {
	return slices.ContainsFunc(record.Keys(), baseline.Key.IsLeak)
}

func (t *trial) account(l leftover) {
	owner := &t.Outside
	if l.Sure {
		owner = &t.results[l.Tests[0]]
	}
	switch l.Fate {
	case overhead: // the ending has it, by its keeper
	case permitted:
		owner.Known = append(owner.Known, l.siteTotal)
	case reported:
		owner.Leaks = append(owner.Leaks, l.siteTotal)
		if l.Sure && owner.report == "" && !t.Tests[l.Tests[0]].Failed {
			owner.addReport("gpumem: it made some of the leaks that the package's own check has reported above")
		}
	default:
		t.accountByRepeats(l, owner)
	}
}

func (t *trial) accountByRepeats(l leftover, owner *result) {
	for _, test := range l.Tests {
		if t.Tests[test].Failed {
			return // it may only follow from that
		}
		l.Amount = t.repeatOf(test).lessLeak(l.Line, l.Amount, t.Tests[test].Runs)
	}
	for _, earlier := range l.Earlier {
		if t.lateRepeats[earlier.Test] != nil {
			l.Amount = t.repeatOf(earlier.Test).lessLeak(l.Line, l.Amount, t.Tests[earlier.Test].Runs)
		}
	}
	if l.Amount == (ledger.Amount{}) {
		return // all of it is in tests' judgements
	}
	l.Count = max(l.Count, 1) // the run's allocation may have been larger than those of the repeats

	unproven := t.unprovenMakers(l)
	_, isItsOwnersLeak := unproven[l.owner()]
	switch {
	case len(unproven) == 0:
		owner.Kept = append(owner.Kept, l.siteTotal)
		t.kept = append(t.kept, l)
	case isItsOwnersLeak:
		t.standing = append(t.standing, l)
	default:
		t.unowned = append(t.unowned, l)
	}
}

// owner returns -1 unless it is sure.
func (l *leftover) owner() (test int) {
	if !l.Sure {
		return -1
	}
	return l.Tests[0]
}

// unprovenMakers returns the tests that may have made a leftover and whose repeat was spoiled, each with the reason.
func (t *trial) unprovenMakers(l leftover) map[int]string {
	reasons := map[int]string{}
	for _, test := range l.Tests {
		if r := t.repeats[test]; r.isSpoiled() && l.Fate == suspected {
			reasons[test] = r.Spoiled
		}
	}
	isExplained := t.repeats.explain(l, l.Tests) || t.lateRepeats.explain(l, l.earlierTests())
	for _, earlier := range l.Earlier {
		if r := t.lateRepeats[earlier.Test]; r.isSpoiled() && (earlier.Starter || !isExplained) {
			reasons[earlier.Test] = r.Spoiled
		}
	}
	return reasons
}

// lessLeak takes from what a line has left as much as the test leaks there in so many runs, over all calls.
// The repeat may be nil.
func (r *repeat) lessLeak(line string, left ledger.Amount, runs int) ledger.Amount {
	if r == nil {
		return left
	}
	if r.accounted == nil {
		r.accounted = map[string]ledger.Amount{}
	}
	rate, done := r.Grown[line], r.accounted[line]
	each := rate.Most
	if !rate.InEveryRun && !rate.SizeVaries && left.Bytes < each.Bytes {
		return left // the run was one that did not leak
	}
	if rate.SizeVaries && left.Count <= each.Count*runs {
		each.Bytes *= 2 // the run's may be the largest of all
	}
	taken := ledger.Amount{
		Count: min(left.Count, each.Count*runs-done.Count),
		Bytes: min(left.Bytes, max(each.Bytes*int64(runs)-done.Bytes, 0)),
	}
	r.accounted[line] = done.Plus(taken)
	return ledger.Amount{Count: left.Count - taken.Count, Bytes: left.Bytes - taken.Bytes}
}
