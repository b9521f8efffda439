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
	for name, c := range map[string]struct {
		holding         ledger.Holding
		short, stranded int64
		grew            bool
		limits          Limits
		want            string
	}{
		"a warm-up's":                {warm, 8, 0, false, limits(), "doubt"},
		"too little to be the cause": {warm, 9, 0, false, limits(), "passes"},
		"enough with its slab":       {warm, 9, 1, false, limits(), "doubt"},
		"within MaxLeak":             {warm, 8, 0, false, limits(most(outcome.Leaks, 8)), "passes"},
		"a user's pool that grew":    {slab, 8, 0, true, limits(), "doubt"},
		"one that filled at once":    {slab, 8, 0, false, limits(), "passes"},
		"a known library's pool":     {knownSlab, 8, 0, true, limits(), "passes"},
	} {
		o := leaving(c.holding)
		o.Room = ledger.RoomUse{
			Starved:      []ledger.Starved{{Site: c.holding.Site, Short: c.short}},
			FirstCallEnd: 1,
			Stranded:     map[int]int64{0: c.stranded},
		}
		if c.grew {
			o.Alive[0].Last = 2
		}
		if got := result(Judge(c.limits, o)); got != c.want {
			t.Errorf("%s: %s; want %s", name, got, c.want)
		}
	}
}
