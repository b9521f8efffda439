package survey

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
)

// This file holds what is no one test's against the package's record.
//
// What a package keeps has one limit for its bytes and one for its handles. Which test
// fills a cache, and so which function is innermost on the stack, depends on the tests' order.

var keptTotals = []baseline.Key{{Name: baseline.KeptBytes}, {Name: baseline.KeptHandles}}

// keptFigure returns a function's part of one of those.
func keptFigure(function string, isHandle bool, a ledger.Amount) (baseline.Key, int64) {
	if isHandle {
		return baseline.Key{Name: baseline.KeptHandles, Function: function}, int64(a.Count)
	}
	return baseline.Key{Name: baseline.KeptBytes, Function: function}, a.Bytes
}

func (l *leftover) keptFigure() (baseline.Key, int64) {
	key, n := keptFigure(l.Function, l.Handle != "", l.Amount)
	if l.IsOwnModule {
		n = 1 // a program that tries modules until one suits the card may keep another number in each process
	}
	return key, n
}

func (l *leftover) leakFigures() baseline.Figures {
	figures := baseline.Figures{}
	figures.AddLeak(l.Function, l.Handle != "", l.Count, l.Bytes)
	return figures
}

// withTotals adds up the functions' parts.
func withTotals(parts baseline.Figures) baseline.Figures {
	all := maps.Clone(parts)
	for _, total := range keptTotals {
		all[total] = 0
	}
	for key, n := range parts {
		if !key.IsLeak() {
			all[baseline.Key{Name: key.Name}] += n
		}
	}
	return all
}

// packageRecord returns that of this selection of tests, or else that of all, which holds for any selection.
func (t *trial) packageRecord() baseline.Figures {
	if own := t.file[baseline.OfPackage(t.Selection, t.Outside.Simulated)]; own != nil {
		return own
	}
	return t.file[baseline.OfPackage("", t.Outside.Simulated)]
}

// limitsOf adds a record's spare figures to its totals, unless its own tests have run, and in order.
func (t *trial) limitsOf(recorded baseline.Figures) baseline.Figures {
	hasOwnRecord := t.file[baseline.OfPackage(t.Selection, t.Outside.Simulated)] != nil
	if recorded == nil || hasOwnRecord && !t.Reordered {
		return recorded
	}
	limits := maps.Clone(recorded)
	for _, total := range keptTotals {
		limits[total] += recorded[spareOf[total.Name]]
	}
	return limits
}

// judgeRest judges what is kept, and the leaks that have no owner.
func (t *trial) judgeRest(passed bool) {
	parts := t.packageFigures()
	recorded := t.packageRecord()
	measured := slices.ContainsFunc(t.results, func(r result) bool { return r.Measured })
	switch {
	case t.Gauged && measured && (recorded != nil || t.Updating):
		t.Outside.Doubts = append(t.Outside.Doubts, recordNeedsTrace("what the package keeps"))
	case t.Updating && passed && measured && !t.Benchmarked:
		t.recordPackage(parts, recorded)
		recorded = parts // every leak is about to be known
	case t.Updating && measured:
		t.Outside.Notes = append(t.Outside.Notes, "what the package keeps is recorded only if its tests pass, "+
			"and no benchmark or fuzzing runs")
	case recorded != nil && !t.Updating:
		t.holdKept(withTotals(parts), t.limitsOf(recorded))
	}
	t.holdUnowned(parts, recorded)
}

// packageFigures returns each function's part of what is kept, and of the leaks that have no owner.
func (t *trial) packageFigures() baseline.Figures {
	parts := baseline.Figures{}
	for _, l := range t.unowned {
		for key, n := range l.leakFigures() {
			parts[key] += n
		}
	}
	for _, l := range t.countedAsKept() {
		key, n := l.keptFigure()
		parts[key] += n
	}
	return parts
}

// countedAsKept has the leaks that stand too, since each may be a cache that another test fills in another order.
func (t *trial) countedAsKept() (counted []leftover) {
	for _, l := range t.kept {
		if len(l.Tests) > 0 || !t.Benchmarked { // or it may be a benchmark's, which no record has
			counted = append(counted, l)
		}
	}
	for _, l := range t.standing {
		// One that fails its test needs no second finding, and one that -count has multiplied is no cache.
		if t.Updating || !t.results[l.owner()].hasFinding() && t.Tests[l.owner()].Runs == 1 {
			counted = append(counted, l)
		}
	}
	return append(counted, t.unowned...)
}

func (t *trial) holdKept(now, recorded baseline.Figures) {
	for _, total := range keptTotals {
		if now[total] <= recorded[total] {
			continue
		}
		words := render.Bytes
		if total.Name == baseline.KeptHandles {
			words = func(n int64) string { return render.Count(int(n), "handle") }
		}
		t.Outside.failWith(fmt.Sprintf("the package keeps %s, and its record is %s",
			words(now[total]), words(recorded[total])))
		grown := slices.DeleteFunc(t.countedAsKept(), func(l leftover) bool {
			key, _ := l.keptFigure()
			return key.Name != total.Name || now[key] <= recorded[key]
		})
		t.Outside.addReport(t.rowsOf(grown) + "\n  Free it, or accept it with go tool gpumem test -update")
	}
}

func (t *trial) holdUnowned(now, recorded baseline.Figures) {
	var leaks []leftover
	var reasons []string
	exceeds := func(k baseline.Key) bool { return now[k] > recorded[k] }
	for _, l := range t.unowned {
		if !slices.ContainsFunc(l.leakFigures().Keys(), exceeds) {
			t.Outside.Known = append(t.Outside.Known, l.siteTotal)
			continue
		}
		leaks = append(leaks, l)
		t.Outside.Leaks = append(t.Outside.Leaks, l.siteTotal)
		unproven := t.unprovenMakers(l)
		for _, test := range slices.Sorted(maps.Keys(unproven)) {
			t.results[test].Unproven = unproven[test]
			reasons = appendNew(reasons, "  "+render.Line(t.results[test].Test)+": "+unproven[test])
		}
	}
	if len(leaks) > 0 {
		t.Outside.addReport("gpumem: a leak stands that may be any of these tests', " +
			"since no repeat could tell whose it is:\n" + t.rowsOf(leaks) + "\n" + strings.Join(reasons, "\n") +
			"\n  Free it, or record it as known with go tool gpumem test -update")
	}
}

func (l *leftover) mayBelongTo() []int {
	tests := slices.Clone(l.Tests)
	for _, earlier := range l.Earlier {
		if earlier.Starter {
			tests = appendNew(tests, earlier.Test)
		}
	}
	return tests
}

// rowsOf lists leftovers as the summary does.
func (t *trial) rowsOf(leftovers []leftover) string {
	var lines lineTotals
	for _, l := range leftovers {
		var tests []string
		for _, test := range l.mayBelongTo() {
			tests = append(tests, render.Line(t.results[test].Test))
		}
		lines.add(l.siteTotal, tests...)
	}
	return strings.Join(lines.rows(), "\n")
}
