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
		holding ledger.Holding
		starved ledger.Starved
		limits  Limits
		want    string
	}{
		"a warm-up's":                {warm, ledger.Starved{Short: 8}, limits(), "doubt"},
		"too little to be the cause": {warm, ledger.Starved{Short: 9}, limits(), "passes"},
		"within MaxLeak":             {warm, ledger.Starved{Short: 8}, limits(most(outcome.Leaks, 8)), "passes"},
		"a user's pool that grew":    {slab, ledger.Starved{Short: 8, Grew: true}, limits(), "doubt"},
		"one that filled at once":    {slab, ledger.Starved{Short: 8}, limits(), "passes"},
		"a known library's pool":     {knownSlab, ledger.Starved{Short: 8, Grew: true}, limits(), "passes"},
	} {
		o := leaving(c.holding)
		o.Starved = &c.starved
		if got := result(Judge(c.limits, o)); got != c.want {
			t.Errorf("%s: %s; want %s", name, got, c.want)
		}
	}
}
