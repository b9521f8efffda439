package cuda

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/render"
)

func TestGrowthDoubtsWhatCouldHideALeak(t *testing.T) {
	usual := Readings{0: {Context: 1, Held: 10}}
	for says, pair := range map[string][2]Readings{
		"context is gone":              {usual, {}},
		"got its context inside":       {{}, usual},
		"context or counter changed":   {usual, {0: {Context: 2, Held: 10}}},
		"counter changed in mid-block": {usual, {0: {Context: 1, Held: 10, Source: FreeMemory}}},
		"graph memory grew":            {usual, {0: {Context: 1, Held: 15, Graphs: 5}}},
		"map[0:6]":                     {usual, {0: {Context: 1, Held: 16, Graphs: 5}}},
	} {
		growth, why := Growth(pair[0], pair[1])
		if got := fmt.Sprint(growth, render.Doubt(why)); !strings.Contains(got, says) {
			t.Errorf("got %s, want %q", got, says)
		}
	}
}
