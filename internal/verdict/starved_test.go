package verdict

import (
	"testing"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

func TestStarvedRunsDoubtWhatMayHaveStarvedThem(t *testing.T) {
	warm, slab := memory(fill, 8, facts{Warm: true}), memory(fill, 8, facts{Use: known.Slab})
	knownSlab := memory(fill, 8, facts{Use: known.Slab})
	knownSlab.Site.Library = &known.Library{}
	onKnownBlock := knownSlab
	onKnownBlock.Kind = ledger.Block
	for name, c := range map[string]struct {
		holding         ledger.Holding
		short, stranded int64
		grew            bool
		limits          Limits
		want            string
	}{
		"a warm-up's":                  {warm, 8, 0, false, limits(), "doubt"},
		"too little to be the cause":   {warm, 9, 0, false, limits(), "passes"},
		"enough with its slab":         {warm, 9, 1, false, limits(), "doubt"},
		"within MaxLeak":               {warm, 8, 0, false, limits(most(outcome.Leaks, 8)), "passes"},
		"ignored":                      {warm, 8, 0, false, limits(ignoring), "passes"},
		"a user's pool on a library's": {onKnownBlock, 8, 0, true, limits(), "doubt"},
		"a user's pool that grew":      {slab, 8, 0, true, limits(), "doubt"},
		"one that filled at once":      {slab, 8, 0, false, limits(), "passes"},
		"a known library's pool":       {knownSlab, 8, 0, true, limits(), "passes"},
	} {
		o := leaving(c.holding)
		o.Room = ledger.RoomUse{
			Starved:       []ledger.Starved{{Site: c.holding.Site, Short: c.short}},
			FirstRoundEnd: 1,
			Stranded:      map[int]int64{0: c.stranded},
		}
		if c.grew {
			o.Alive[0].Last = 2
		}
		if got := result(Judge(c.limits, o)); got != c.want {
			t.Errorf("%s: %s; want %s", name, got, c.want)
		}
	}
}

func TestStarvedLeakMustStayWithinMaxLeakInEveryRun(t *testing.T) {
	for maxLeak, want := range map[int64]string{7: "fails", 8: "doubt", 23: "doubt", 24: "passes"} {
		o := leaving(memory(fill, 8, facts{}))
		o.Runs = 3
		o.Room.Starved = []ledger.Starved{{Site: siteIn(step), Short: 8}}
		if got := result(Judge(limits(most(outcome.Leaks, maxLeak)), o)); got != want {
			t.Errorf("under MaxLeak(%d): %s; want %s", maxLeak, got, want)
		}
	}
}

func TestPoolThatFilledAtOnceIsDoubtedIfAnotherLineStarvesToo(t *testing.T) {
	slab := memory(fill, 8, facts{Use: known.Slab})
	o := leaving(slab)
	o.Room.Starved = []ledger.Starved{{Site: slab.Site, Short: 8}, {Site: siteIn(step), Short: 8}}
	if got := result(Judge(limits(), o)); got != "doubt" {
		t.Errorf("it %s", got)
	}
}

func TestStarvedDoubtNamesOneSiteInAnyOrder(t *testing.T) {
	first, second := ledger.Starved{Site: siteIn(fill), Short: 4}, ledger.Starved{Site: siteIn(step), Short: 4}
	shorter := ledger.Starved{Site: siteIn("model.Batch"), Short: 8}
	for _, order := range [][]ledger.Starved{{first, second, shorter}, {shorter, second, first}} {
		o := leaving(memory(fill, 8, facts{Warm: true}))
		o.Room.Starved = order
		if at := Judge(limits(), o).Doubts[0].At; at != first.Site {
			t.Errorf("it names %s", at.Line())
		}
	}
}
