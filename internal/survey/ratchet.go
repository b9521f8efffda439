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

// This file holds what is no one test's against the package's record, and makes an update's records.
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
	return keptFigure(l.Function, l.Handle != "", l.Amount)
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

// judgeRest judges what is kept, and the leaks that have no owner.
func (t *trial) judgeRest(passed bool) {
	parts := baseline.Figures{}
	for _, l := range t.kept {
		key, n := l.keptFigure()
		parts[key] += n
	}
	for _, l := range t.unowned {
		for key, n := range l.leakFigures() {
			parts[key] += n
		}
	}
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
	case recorded != nil && !t.Benchmarked && !t.Updating:
		t.holdKept(withTotals(parts), recorded)
	}
	t.holdUnowned(parts, recorded)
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
		t.Outside.failWith(fmt.Sprintf("the package keeps %s, and its record is %s", words(now[total]), words(recorded[total])))
		grown := slices.DeleteFunc(slices.Clone(t.kept), func(l leftover) bool {
			key, _ := l.keptFigure()
			return key.Name != total.Name || now[key] <= recorded[key]
		})
		t.Outside.addReport(t.rowsOf(grown) + "\n  Free it, or accept it with go tool gpumem test -update")
	}
}

func (t *trial) holdUnowned(now, recorded baseline.Figures) {
	var leaks []leftover
	var reasons []string
	for _, l := range t.unowned {
		exceeds := slices.ContainsFunc(l.leakFigures().Keys(), func(k baseline.Key) bool { return now[k] > recorded[k] })
		if !exceeds {
			t.Outside.Known = append(t.Outside.Known, l.siteTotal)
			continue
		}
		leaks = append(leaks, l)
		t.Outside.Leaks = append(t.Outside.Leaks, l.siteTotal)
		for _, test := range l.mayBelongTo() {
			if r := t.repeats[test]; r != nil && r.Spoiled != "" {
				t.results[test].Unproven = r.Spoiled
				reasons = appendNew(reasons, "  "+render.Line(t.results[test].Test)+": "+r.Spoiled)
			}
		}
	}
	if len(leaks) > 0 {
		t.Outside.addReport("gpumem: a leak stands that may be any of these tests', since no repeat could tell whose it is:\n" +
			t.rowsOf(leaks) + "\n" + strings.Join(reasons, "\n") +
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

func (t *trial) recordPackage(parts, recorded baseline.Figures) {
	parts = maps.Clone(parts)
	for key, n := range t.Evicted {
		parts[key] = max(parts[key], n)
	}
	now := withTotals(parts)
	exceeds := slices.ContainsFunc(now.Keys(), func(k baseline.Key) bool { return k.IsLimit() && now[k] > recorded[k] })
	own := baseline.OfPackage(t.Selection, t.Outside.Simulated)
	if t.Selection == "" || t.file[own] != nil || recorded == nil || exceeds {
		t.newRecords[own] = now
	}
}

// newRecord starts as the old one. Two tests of one name have the same.
func (t *trial) newRecord(c baseline.Check) baseline.Figures {
	if t.newRecords[c] == nil {
		t.newRecords[c] = baseline.Figures{}
		maps.Copy(t.newRecords[c], t.file[c])
	}
	return t.newRecords[c]
}

// replace puts figures in the place of some of a record's. Of a second test of the same name, the higher counts.
func (t *trial) replace(c baseline.Check, leaks bool, figures baseline.Figures) {
	record := t.newRecord(c)
	if part := (recordPart{c, leaks}); !t.replaced[part] {
		t.replaced[part] = true
		maps.DeleteFunc(record, func(k baseline.Key, _ int64) bool { return k.IsLeak() == leaks })
	}
	for key, n := range figures {
		record[key] = max(record[key], n)
	}
}

// recordPart is the known leaks of a test's record, or its peak.
type recordPart struct {
	baseline.Check
	leaks bool
}

func (t *trial) recordPeak(r *result, test testRecord, repeat *repeat, repeated []peak) {
	_, wasRecorded := t.file[t.checkOf(test)][peakKey]
	if test.Skipped || !r.Measured || !r.Used && !wasRecorded {
		return
	}
	p, whyNot := steadyPeak(test.Peak, repeated)
	switch {
	case t.Gauged:
		r.Doubts = appendNew(r.Doubts, recordNeedsTrace("a peak"))
		return
	case repeat != nil && repeat.Spoiled != "" && t.Repeat != 0:
		whyNot = repeat.Spoiled
	}
	if whyNot != "" {
		p.Figures = nil
		r.Unrecorded = whyNot
		if wasRecorded {
			r.Unrecorded += "; its record is dropped"
		}
	}
	t.replace(t.checkOf(test), false, p.Figures)
}

// update stores the new records. After a run of all tests it also drops those that are outdated.
func (t *trial) update(store *baseline.Store) {
	whole := baseline.OfPackage("", t.Outside.Simulated)
	err := store.Change(func(f baseline.File) {
		for _, c := range t.newRecords.Checks() {
			old, now := f[c], t.newRecords[c]
			if c.IsOfPackage() {
				old = t.packageRecord()
			}
			t.Outside.Raised = append(t.Outside.Raised, render.Raised(c, old, now)...)
			f[c] = now
		}
		maps.DeleteFunc(f, func(c baseline.Check, figures baseline.Figures) bool {
			isSelection := c.IsOfPackage() && c != whole && c.Simulated == whole.Simulated
			return len(figures) == 0 || isSelection && t.newRecords[whole] != nil
		})
	})
	if err == nil && t.Selection == "" {
		always := func(string) bool { return true }
		err = (&baseline.Update{Store: store}).Prune(baseline.Run{Started: always, Complete: always})
	}
	if err != nil {
		t.Outside.failWith(err.Error())
	}
}
