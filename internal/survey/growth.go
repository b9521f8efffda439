package survey

import (
	"slices"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/verdict"
)

// levels is how much one line had alive after each run of a repeat.
type levels []ledger.Amount

// rises returns by how much each run took a figure above all that came before.
// A cache that is emptied and filled again therefore rises only the first time.
func (l levels) rises(figure func(ledger.Amount) int64) ledger.Growth {
	rises := ledger.Growth{}
	var highest int64
	for i, level := range l {
		if now := figure(level); now > highest {
			rises.Add(i+1, now-highest)
			highest = now
		}
	}
	return rises
}

func countOf(a ledger.Amount) int64 { return int64(a.Count) }
func bytesOf(a ledger.Amount) int64 { return a.Bytes }

// firstLater is the first of the later runs, which are the second half. Runs count from 1.
func (l levels) firstLater() int { return len(l)/2 + 1 }

// leaks is the rule for what the program itself asked for: a later run added an allocation.
// A buffer that is only replaced may be larger by chance, so that has to happen in every one of them,
// unless it grows like a slice.
func (l levels) leaks() bool {
	trend := verdict.TrendOf(l.rises(countOf), len(l))
	filledUp := trend.First == 1 && trend.Shape == verdict.LevelledOff
	return trend.Last >= l.firstLater() && !filledUp || l.risesInEveryLaterRun(bytesOf) || l.growsLikeASlice()
}

// growsLikeASlice is for a buffer that never shrinks, and is enlarged ever more seldom, each time by more.
func (l levels) growsLikeASlice() bool {
	var steps int
	var lastStep int64
	for i := 1; i < len(l); i++ {
		step := l[i].Bytes - l[i-1].Bytes
		if step == 0 {
			continue
		}
		if step < lastStep+lastStep/4 || l[i].Count != l[0].Count {
			return false
		}
		steps, lastStep = steps+1, step
	}
	return steps >= ledger.TellingRuns && l[len(l)-1].Bytes > l[l.firstLater()-2].Bytes
}

// outgrowsExcuse is the rule for what a library keeps for itself, which comes on demand, long after a first run.
// It takes more runs than the other, unless there was no room for them.
func (l levels) outgrowsExcuse(outOfRoom bool) bool {
	hasEnoughRuns := len(l) > ledger.TellingRuns || outOfRoom
	return hasEnoughRuns && (l.risesInEveryLaterRun(countOf) || l.risesInEveryLaterRun(bytesOf))
}

func (l levels) risesInEveryLaterRun(figure func(ledger.Amount) int64) bool {
	rises := l.rises(figure)
	for run := max(min(l.firstLater(), len(l)-ledger.TellingRuns+1), 1); run <= len(l); run++ {
		if rises[run] == 0 {
			return false
		}
	}
	return true
}

func (l levels) roseInLastRun() bool { return l.rises(countOf)[len(l)]+l.rises(bytesOf)[len(l)] > 0 }

// typicalRise returns the later run whose rise stands for them all, and that rise. A record gets the largest.
// The middle one is held against it, since a free that races with something else makes a run's rise vary.
func (l levels) typicalRise(forRecord bool) (run int, rise ledger.Amount) {
	counts, bytes := l.rises(countOf), l.rises(bytesOf)
	riseIn := func(run int) ledger.Amount { return ledger.Amount{Count: max(int(counts[run]), 1), Bytes: bytes[run]} }
	var rising []int
	for run := l.firstLater(); run <= len(l); run++ {
		if counts[run]+bytes[run] > 0 {
			rising = append(rising, run)
		}
	}
	slices.SortStableFunc(rising, func(a, b int) int { return largerFirst(riseIn(a), riseIn(b)) })
	run = rising[len(rising)/2]
	if forRecord {
		run = rising[0]
	}
	return run, riseIn(run)
}

// rate is for levels that leak.
func (l levels) rate() rate {
	_, most := l.typicalRise(true)
	r := rate{Most: most, InEveryRun: true}
	counts, bytes := l.rises(countOf), l.rises(bytesOf)
	for run := l.firstLater(); run <= len(l); run++ {
		r.InEveryRun = r.InEveryRun && counts[run]+bytes[run] > 0
		r.SizeVaries = r.SizeVaries || bytes[run] > 0 && bytes[run] != most.Bytes
	}
	return r
}

func (l levels) highest() (most ledger.Amount) {
	for _, level := range l {
		most = ledger.Amount{Count: max(most.Count, level.Count), Bytes: max(most.Bytes, level.Bytes)}
	}
	return most
}

// lineGrowth is one line in a repeat.
type lineGrowth struct {
	levels
	sample ledger.Holding
	made   [][]ledger.Holding // by each run, of what was alive after it

	// comesWithLeak is for a library's own, if the program leaves more and more of that library's objects too.
	comesWithLeak bool
}

// growthKey keeps what the program's own checks have judged apart from the rest of a line.
type growthKey struct {
	line    string
	excused bool
}

// growth is all the lines of a repeat.
type growth struct {
	runs      int
	outOfRoom bool // another run might have taken half of what was free
	lines     map[growthKey]*lineGrowth
}

// measure notes what is alive after the latest run, which began at a time of the ledger's.
// A second reading also lowers the earlier levels, since what has gone meanwhile was only freed late.
func (g *growth) measure(alive []ledger.Remnant, began uint64, isExcused func(*ledger.Remnant) bool) {
	last, isSecondReading := g.runs-1, false
	for _, line := range g.lines {
		isSecondReading = len(line.levels) == g.runs
		line.levels = append(line.levels[:last], ledger.Amount{})
		line.made = append(line.made[:last], nil)
	}
	for _, rem := range alive {
		key := growthKey{lineOf(rem.Site), isExcused(&rem)}
		if g.lines[key] == nil {
			g.lines[key] = &lineGrowth{levels: make(levels, g.runs), made: make([][]ledger.Holding, g.runs)}
		}
		line := g.lines[key]
		line.sample = rem.Holding
		line.levels[last] = line.levels[last].Plus(rem.Amount)
		if rem.First > began {
			line.made[last] = append(line.made[last], rem.Holding)
		}
	}
	if !isSecondReading {
		return
	}
	for _, line := range g.lines {
		now := line.levels[last]
		for i, level := range line.levels {
			line.levels[i] = ledger.Amount{Count: min(level.Count, now.Count), Bytes: min(level.Bytes, now.Bytes)}
		}
	}
}

// leaking returns the lines that leak.
func (g *growth) leaking() map[string]*lineGrowth {
	// What a library adds along with objects that have a verdict of their own follows that verdict.
	hasObjectsGrowing := map[*known.Library]bool{}
	var blocksGrow, librariesGrow bool
	for _, line := range g.lines {
		if h := &line.sample; !isLibraryOwned(h) && line.leaks() {
			hasObjectsGrowing[h.Site.Library] = h.Site.Library != nil
			blocksGrow = blocksGrow || h.Kind.IsBlock()
			librariesGrow = librariesGrow || h.Kind == ledger.Library
		}
	}
	leaking := map[string]*lineGrowth{}
	for key, line := range g.lines {
		h := &line.sample
		grows := line.leaks()
		if isLibraryOwned(h) {
			wouldCountTwice := h.Use == known.Slab && blocksGrow || h.Kind == ledger.Code && librariesGrow
			grows = line.outgrowsExcuse(g.outOfRoom) && !h.TornDown && !wouldCountTwice
			line.comesWithLeak = hasObjectsGrowing[h.Site.Library]
		}
		if grows && !key.excused {
			leaking[key.line] = line
		}
	}
	return leaking
}

// inOneRun returns what a line that leaks does so in a run.
func (line *lineGrowth) inOneRun(forRecord bool) []ledger.Holding {
	run, amount := line.typicalRise(forRecord)
	var made ledger.Amount
	for _, h := range line.made[run-1] {
		made = made.Plus(h.Amount)
	}
	if made == amount {
		return slices.Clone(line.made[run-1])
	}
	h := line.sample // some of what the run made only took the place of something older
	h.Amount, h.Each = amount, 0
	return []ledger.Holding{h}
}
