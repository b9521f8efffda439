package survey

import (
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/render"
)

// This file makes and stores the records of an update.

func (t *trial) recordPackage(parts, recorded baseline.Figures) {
	now := withTotals(parts)
	limits := t.limitsOf(recorded)
	exceeds := slices.ContainsFunc(now.Keys(), func(k baseline.Key) bool { return k.IsLimit() && now[k] > limits[k] })
	spares := baseline.Figures{}
	maps.Copy(spares, t.Spare)
	for _, l := range t.kept {
		if l.IsOwnModule { // they count once, and in another order each may have a stack of its own
			spares[spareOf[baseline.KeptHandles]] += int64(l.Count - 1)
		}
	}
	for _, total := range keptTotals {
		spare := spareOf[total.Name]
		if t.Reordered { // so a run in order may need it too
			now[total] += spares[spare]
		} else if spares[spare] > 0 {
			now[spare] = spares[spare]
		}
	}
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
func (t *trial) replace(part recordPart, figures baseline.Figures) {
	record := t.newRecord(part.Check)
	if !t.replaced[part] {
		t.replaced[part] = true
		maps.DeleteFunc(record, func(k baseline.Key, _ int64) bool { return k.IsLeak() == part.isLeaks })
	}
	for key, n := range figures {
		record[key] = max(record[key], n)
	}
}

// recordPart is the known leaks of a test's record, or its peak.
type recordPart struct {
	baseline.Check
	isLeaks bool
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
	case repeat.isSpoiled() && t.Repeat != 0:
		whyNot = repeat.Spoiled
	}
	if whyNot != "" {
		p.Figures = nil
		r.Unrecorded = whyNot
		if wasRecorded {
			r.Unrecorded += "; its record is dropped"
		}
	}
	t.replace(recordPart{Check: t.checkOf(test)}, p.Figures)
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
