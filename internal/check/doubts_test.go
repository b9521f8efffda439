package check

import (
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
)

func TestOnlyFinalizersThatMayYetFreeMakeALeakDoubtful(t *testing.T) {
	leak := []ledger.Holding{{Amount: ledger.Amount{Count: 1, Bytes: 7}, Site: stack.NewSite("cuTest")}}
	for name, row := range map[string]struct {
		pending doubt.Cause
		alive   []ledger.Holding
		doubted bool
	}{
		"slow ones":                {doubt.FinalizersSlow, leak, true},
		"slow ones, nothing alive": {doubt.FinalizersSlow, nil, false},
		"a blocked one":            {doubt.FinalizerBlocked, leak, false},
	} {
		c := &Check{device: new(Device)}
		c.outcome.Usage, c.outcome.Pending = &ledger.Usage{Alive: row.alive}, doubt.Of(row.pending)
		c.addDoubts()
		if got := c.outcome.Figures[outcome.Leaks]; got.Doubt.Is(row.pending) != row.doubted {
			t.Errorf("%s: the leaks are %+v", name, got)
		}
	}
}
