package gauge

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/render"
)

func TestGrowthDoubtsWhatCouldHideALeak(t *testing.T) {
	usual := levels{0: {context: 1, held: 10}}
	for says, pair := range map[string][2]levels{
		"context is gone":              {usual, {}},
		"got its context inside":       {{}, usual},
		"context or counter changed":   {usual, {0: {context: 2, held: 10}}},
		"counter changed in mid-block": {usual, {0: {context: 1, held: 10, counter: freeMemory}}},
		"graph memory grew":            {usual, {0: {context: 1, held: 15, graphs: 5}}},
		"map[0:6]":                     {usual, {0: {context: 1, held: 16, graphs: 5}}},
	} {
		growth, why := pair[1].since(pair[0])
		if got := fmt.Sprint(growth, render.Doubt(why)); !strings.Contains(got, says) {
			t.Errorf("got %s, want %q", got, says)
		}
	}
}
