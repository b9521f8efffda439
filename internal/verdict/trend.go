package verdict

import (
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
)

// Shape is what the measured runs show of some growth.
type Shape uint8

// From the most harmless to the gravest.
const (
	Flat        Shape = iota // no measured run added to it
	LevelledOff              // some did, and then it stopped for longer than it ever had
	Undecided                // there were too few runs to tell
	Growing                  // each of the last ledger.TellingRuns added to it
)

// Trend is how something grew from run to run.
type Trend struct {
	Shape
	Grew, Last int // how many of the measured runs added to it, and which was the last of those
}

// TrendOf reads the growth of a check that had so many measured runs.
func TrendOf(g ledger.Growth, runs int) Trend {
	var t Trend
	var longestPause, inARow int
	for _, run := range slices.Sorted(maps.Keys(g)) {
		if run < 1 || g[run] <= 0 {
			continue
		}
		pause := run - t.Last - 1
		longestPause = max(longestPause, pause)
		if pause > 0 {
			inARow = 0
		}
		inARow++
		t.Grew++
		t.Last = run
	}
	quiet := runs - t.Last
	switch {
	case t.Grew == 0:
		t.Shape = Flat
	case quiet == 0 && inARow >= ledger.TellingRuns:
		t.Shape = Growing
	case quiet >= ledger.TellingRuns-1 && quiet > longestPause:
		t.Shape = LevelledOff
	default:
		t.Shape = Undecided
	}
	return t
}

// Keeper is who has a holding that is overhead. The zero value is the program itself.
type Keeper struct {
	Library *known.Library
	Use     known.Use // without a library: Slab for the user's pools, or Code for CUDA
}

func keeperOf(h *ledger.Holding) Keeper {
	switch {
	case !h.Use.IsOverhead():
		return Keeper{}
	case h.Use != known.Code && h.Site != nil && h.Site.Library != nil:
		return Keeper{Library: h.Site.Library}
	}
	return Keeper{Use: h.Use}
}

// series names a sum of growth: all of one kind that a keeper has, or only that from one line.
type series struct {
	Keeper
	kind ledger.Kind
	line string
}

func seriesOfKeeper(h *ledger.Holding) series { return series{Keeper: keeperOf(h), kind: h.Kind} }

func seriesOfLine(h *ledger.Holding) series {
	s := seriesOfKeeper(h)
	s.line = "unknown"
	if h.Site != nil {
		s.line = h.Site.Line()
	}
	return s
}

// trends holds the net growth of each series, and its trend.
type trends struct {
	growth map[series]ledger.Growth
	trend  map[series]Trend
}

// findTrends must come before any holding gets its excuse.
func (v *Verdict) findTrends() {
	o := v.Outcome
	all := slices.Concat(o.Alive, o.Turnover)
	if o.Gauge != nil {
		all = append(all, o.Gauge.Parts...)
	}
	if len(all) == 0 {
		return
	}
	v.trends = trends{map[series]ledger.Growth{}, map[series]Trend{}}
	add := func(s series, g ledger.Growth) {
		if v.growth[s] == nil {
			v.growth[s] = ledger.Growth{}
		}
		v.growth[s].Merge(g)
	}
	for i := range all {
		h := &all[i]
		add(seriesOfLine(h), h.Growth)
		if h.Use.IsOverhead() && !isIgnored(&v.Limits, h) {
			add(seriesOfKeeper(h), h.Growth)
		}
	}
	for s, g := range v.growth {
		v.trend[s] = TrendOf(g, o.Runs)
	}
	v.findCauses(all)
}

// Trend returns the net trend of a holding's line, unless one of two others shows growth that this would hide.
func (v *Verdict) Trend(h *ledger.Holding) Trend {
	line, keeper := v.trend[seriesOfLine(h)], v.trend[seriesOfKeeper(h)]
	runs := v.Outcome.Runs
	// Each run may add to a keeper from another line.
	if keeper.Shape == Growing && line.Shape != Growing && line.Last > runs-ledger.TellingRuns {
		return keeper
	}
	// A burst of frees can cancel a run's growth, but not that something of every run is still there.
	if survivors := TrendOf(h.Growth, runs); line.Shape == Undecided && survivors.Grew == runs && !h.Warm {
		return survivors
	}
	return line
}
