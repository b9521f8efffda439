package verdict

import (
	"testing"

	"github.com/gpumem/gpumem/internal/ledger"
)

func TestTrendOfRuns(t *testing.T) {
	// Each character is a measured run, which added (+), took away (-) or did neither.
	for runs, want := range map[string]struct {
		Shape
		grew, last int
	}{
		"...":          {Flat, 0, 0},
		"-..":          {Flat, 0, 0},
		"+":            {Undecided, 1, 1},
		"++":           {Undecided, 2, 2},
		"+.":           {Undecided, 1, 1},
		"+++":          {Growing, 3, 3},
		"-..+++":       {Growing, 3, 6},
		"+++.":         {Undecided, 3, 3},
		"++.++":        {Undecided, 4, 5},
		"++-++":        {Undecided, 4, 5},
		"+..":          {LevelledOff, 1, 1},
		"++++++....":   {LevelledOff, 6, 6},
		".....+..":     {Undecided, 1, 6},
		".....+...":    {LevelledOff, 1, 6},
		"+.+...+.....": {Undecided, 3, 7},
		"+.+....":      {LevelledOff, 2, 3},
	} {
		growth := ledger.Growth{0: 100} // a warm-up's, which says nothing
		for i, run := range runs {
			growth.Add(i+1, map[rune]int64{'+': 1, '-': -1}[run])
		}
		if got := TrendOf(growth, len(runs)); got.Shape != want.Shape || got.Grew != want.grew || got.Last != want.last {
			t.Errorf("%s is %+v, want %+v", runs, got, want)
		}
	}
}
