package verdict

import (
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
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

// Holder is who has a holding that is overhead. The zero value is the program itself.
type Holder struct {
	Library *known.Library
	Use     known.Use // without a library: Slab for the user's pools, or Code for CUDA
}

func holderOf(h *ledger.Holding) Holder {
	switch {
	case !h.Use.IsOverhead():
		return Holder{}
	case h.Use != known.Code && h.Site != nil && h.Site.Library != nil:
		return Holder{Library: h.Site.Library}
	}
	return Holder{Use: h.Use}
}

// series names a sum of growth: all of one kind that a holder has, or only that from one line.
type series struct {
	Holder
	kind ledger.Kind
	line string
}

func seriesOfHolder(h *ledger.Holding) series { return series{Holder: holderOf(h), kind: h.Kind} }

func seriesOfLine(h *ledger.Holding) series {
	s := seriesOfHolder(h)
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
			add(seriesOfHolder(h), h.Growth)
		}
	}
	for s, g := range v.growth {
		v.trend[s] = TrendOf(g, o.Runs)
	}
}

// Trend returns that of a holding's line. Where each run grows a holder from another line, it is the holder's.
func (v *Verdict) Trend(h *ledger.Holding) Trend {
	line, holder := v.trend[seriesOfLine(h)], v.trend[seriesOfHolder(h)]
	runs := v.Outcome.Runs
	if holder.Shape == Growing && line.Shape != Growing && line.Last > runs-ledger.TellingRuns {
		return holder
	}
	// Frees that come in bursts can hide a run's growth, but not that something of every run is still there.
	if own := TrendOf(h.Growth, runs); own.Grew == runs && !h.Warm {
		return own
	}
	return line
}

// keepsGrowing is the one rule for all that gpumem excuses unasked: past it, the excuse is void.
func (v *Verdict) keepsGrowing(h *ledger.Holding) bool {
	addedByARun := !h.Warm || h.InnerWarmup
	if !addedByARun || h.TornDown || v.Outcome.Runs < ledger.TellingRuns {
		return false
	}
	return v.Trend(h).Shape == Growing && (h.Kind != ledger.Code || !v.librariesKeepGrowing())
}

// librariesKeepGrowing reports whether each run leaves another CUlibrary loaded. The code that is loaded lazily
// then comes from those, and shares their verdict: to count it too would undo an IgnoreLeak of their loader.
func (v *Verdict) librariesKeepGrowing() bool {
	for s, t := range v.trend {
		if s.kind == ledger.Library && t.Shape == Growing {
			return true
		}
	}
	return false
}

// Keeping is all that one holder has kept.
type Keeping struct {
	Holder
	Holdings []ledger.Holding
	Trend    Trend // over all the holder's kinds, and with what was not kept
}

// Keepings returns the overhead that is no leak, by holder, largest first.
func (v *Verdict) Keepings() (all []Keeping) {
	for _, h := range slices.Concat(v.Alive, v.Gauged).WithExcuse(Slab, LibrarysOwn, Code) {
		if h.Count == 0 && h.Bytes <= 0 {
			continue // a part of the gauge's that did not grow
		}
		holder := holderOf(&h)
		i := slices.IndexFunc(all, func(k Keeping) bool { return k.Holder == holder })
		if i < 0 {
			i = len(all)
			all = append(all, Keeping{Holder: holder, Trend: v.trendOfHolder(holder)})
		}
		all[i].Holdings = append(all[i].Holdings, h)
	}
	return all
}

// trendOfHolder counts a run as growth if it added to any of the holder's lines.
func (v *Verdict) trendOfHolder(holder Holder) Trend {
	grew := ledger.Growth{}
	for s, growth := range v.growth {
		if s.Holder != holder || s.line == "" {
			continue
		}
		for run, units := range growth {
			grew.Add(run, max(units, 0))
		}
	}
	return TrendOf(grew, v.Outcome.Runs)
}

// AllLevel reports whether all that is alive has stopped growing, so that it can be called no leak.
func (v *Verdict) AllLevel() bool {
	notKept := func(h Holding) bool { return h.Effect != Kept }
	if slices.ContainsFunc(v.Alive, notKept) || v.Leaked > 0 || v.Has(CounterGrew) {
		return false
	}
	if v.Outcome.Figures[outcome.Leaks].Doubt != nil {
		return false
	}
	return !slices.ContainsFunc(v.Keepings(), func(k Keeping) bool { return k.Trend.Shape > LevelledOff })
}
