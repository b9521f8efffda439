package render

import (
	"fmt"
	"slices"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/verdict"
)

// This file words what is kept. It says "not a leak" only where the runs have shown that nothing goes on growing.

// reportsLeak reports whether the notes follow a leak.
func (n *noteList) reportsLeak() bool {
	return n.verdict.Has(verdict.Leak) || n.verdict.Has(verdict.Growth)
}

// ending picks how a note on something kept ends. It is noLeak only if nothing is left
// that could be a leak, not even out of the ledger's sight or held back by Headroom.
func (n *noteList) ending(besideALeak, noLeak string) string {
	switch {
	case n.reportsLeak():
		return besideALeak
	case n.verdict.AllLevel() && !n.grewOutOfSight() && !n.verdict.MayHaveFilledRoom():
		return noLeak
	}
	return ""
}

// keptf adds a note on memory that cannot grow, or has stopped.
func (n *noteList) keptf(format string, args ...any) {
	n.add(fmt.Sprintf(format, args...) + n.ending("; that is not counted above", "; not a leak"))
}

func (n *noteList) warmUp() {
	kept := n.verdict.Alive.WithExcuse(verdict.WarmUp)
	gauged := verdict.Bytes(n.verdict.Gauged.WithExcuse(verdict.WarmUp))
	if len(kept) == 0 && gauged <= 0 {
		return
	}
	ending := n.ending(", which is not counted above", ": a one-time cost, not a leak")
	if len(kept) > 0 {
		n.addf("warm-up kept %v (%s)%s", Total(kept), Where(kept[0].Site), ending)
	}
	if gauged > 0 {
		n.addf("warm-up kept %s%s", Bytes(gauged), ending)
	}
}

// overhead notes what pools, libraries and CUDA keep, with the evidence that there is.
func (n *noteList) overhead() {
	o := n.outcome
	for _, k := range n.verdict.Keepings() {
		what := whoKeeps(k, n.reportsLeak())
		switch t := k.Trend; {
		case t.Shape == verdict.Undecided && n.reportsLeak() && o.Runs < ledger.TellingRuns:
			n.add(what) // the leak comes first, and may be why it is kept
		case t.Shape == verdict.Flat:
			n.keptf("%s", what)
		case t.Shape == verdict.LevelledOff:
			n.keptf("%s; it levels off after run %d, as Warmup(%d) would show", what, t.Last, o.Warmups+t.Last)
		case t.Shape == verdict.Growing && n.reportsLeak():
			n.addf("%s; that is not counted above", what)
		case t.Shape == verdict.Growing:
			n.addf("%s; it goes on growing, along with what this check permits or doubts", what)
		case o.Runs >= ledger.TellingRuns:
			n.addf("%s; it grew in %d of %d runs, last in run %d, and more Runs, or more work in each, "+
				"would tell whether it levels off", what, t.Grew, o.Runs, t.Last)
		case o.Warmups > 0:
			n.addf("%s; it grew by %s after the warm-up, and Runs(%d) would tell whether that is a leak",
				what, amountKept(addedByRuns(k.Holdings)), ledger.TellingRuns)
		default:
			n.addf("%s; Run with Warmup(1) and Runs(%d) would tell whether it grows", what, ledger.TellingRuns)
		}
	}
}

func addedByRuns(holdings []ledger.Holding) []ledger.Holding {
	return slices.DeleteFunc(slices.Clone(holdings), func(h ledger.Holding) bool { return !h.AddedByARun() })
}

// Keeping is the keeper and the amount.
func Keeping(k verdict.Keeping, brief bool) string {
	amount := amountKept(k.Holdings)
	if brief && k.Library != nil {
		amount = Total(withoutBlocksInSlabs(k.Holdings)).within(width / 2)
	}
	switch {
	case k.Library != nil:
		return fmt.Sprintf("%s keeps %s for itself", k.Library.Name, amount)
	case k.Use == known.Code:
		return fmt.Sprintf("CUDA loaded %s on first use, and keeps it", amount)
	}
	return fmt.Sprintf("a pool took %s for its slabs", amount)
}

// whoKeeps adds the user's line. Beside a leak it is brief.
func whoKeeps(k verdict.Keeping, brief bool) string {
	text := Keeping(k, brief)
	// What the measured runs added says most, unless a library's own thread made it.
	candidates := slices.Concat(addedByRuns(k.Holdings), k.Holdings)
	if candidates[0].Site == nil {
		return text
	}
	i := slices.IndexFunc(candidates, func(h ledger.Holding) bool {
		_, has := h.Site.UsersLine()
		return has
	})
	return fmt.Sprintf("%s (%s)", text, Where(candidates[max(i, 0)].Site))
}

// amountKept takes the holdings of one keeper.
func amountKept(holdings []ledger.Holding) string {
	switch {
	case len(holdings) == 0:
		return "a little"
	case holdings[0].Site == nil: // only the gauge has seen it
		return Bytes(verdict.Bytes(holdings))
	case holdings[0].Use != known.Code:
		return Total(withoutBlocksInSlabs(holdings)).String()
	}
	// A module that the runtime has loaded and launched from is there twice: as its handle, and as its code.
	var bytes int64
	var loaded, handles int
	for _, h := range holdings {
		bytes += h.CodeBytes
		if h.Kind == ledger.Code {
			loaded += h.Count
		} else {
			handles += h.Count
		}
	}
	modules := Count(max(loaded, handles), "module")
	if bytes == 0 {
		return modules + " of code"
	}
	return About(bytes) + " of code in " + modules
}

// withoutBlocksInSlabs keeps a library's workspace from being counted twice: as a block, and in its slab.
func withoutBlocksInSlabs(holdings []ledger.Holding) []ledger.Holding {
	isSlab := func(h ledger.Holding) bool { return h.Use == known.Slab && !h.Kind.IsBlock() }
	if !slices.ContainsFunc(holdings, isSlab) {
		return holdings
	}
	return slices.DeleteFunc(slices.Clone(holdings), func(h ledger.Holding) bool { return h.Kind.IsBlock() })
}
