package render

import (
	"fmt"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
)

// figureWords is how text speaks of a figure.
type figureWords struct {
	limit  string   // the option that limits it, or what a doubt calls it
	fields []string // the fields of Report that show it

	// Only a budget has these.
	format           func(int64) string
	headline, advice string
}

const reuseAdvice = "Reuse buffers or work in place, or raise the limit."

var figures = [outcome.Figures]figureWords{
	outcome.Leaks: {limit: "leaks", fields: []string{"Leaked"}},
	outcome.Peak: {
		limit: "MaxPeak", fields: []string{"Peak"}, format: Bytes,
		headline: "held %s at the peak",
		advice:   "Free some of these sooner, or raise the limit.",
	},
	outcome.Allocs: {
		limit: "MaxAllocs", format: number,
		headline: "the number of allocations was %s",
		advice:   reuseAdvice,
	},
	outcome.AllocBytes: {
		limit: "MaxAllocBytes", format: Bytes,
		headline: "allocated %s",
		advice:   reuseAdvice,
	},
	outcome.Copied: {
		limit: "MaxCopied", fields: []string{"Copies"}, format: Bytes,
		headline: "copied %s between host and device",
		advice:   "Keep the data on the device, or raise the limit.",
	},
	outcome.FootprintPeak: {
		limit: "MaxFootprint", format: Bytes,
		headline: "this process's device memory rose by %s",
		advice:   "Free sooner, wait for a stream before allocating again on it, or raise the limit.",
	},
	outcome.PinnedPeak: {
		limit: "MaxPinned", format: Bytes,
		headline: "held %s of pinned host memory at once",
		advice:   "Stage through a smaller buffer, free some of these sooner, or raise the limit.",
	},
	outcome.Totals:    {limit: "allocations", fields: []string{"Allocs", "Allocated", "Pinned"}},
	outcome.Finalized: {limit: "ExplicitFree", fields: []string{"Finalized"}},
	outcome.HeapLeaks: {limit: "DeviceHeap"},
	outcome.Room:      {limit: "Headroom"},
	outcome.Traffic:   {limit: "Traffic"},
}

// Inexact is a note for each doubt about the figures of a Report.
func Inexact(o *outcome.Outcome) (notes []string) {
	var doubted []outcome.Value // the first figure that each doubt bears on
	fields := map[*doubt.Doubt][]string{}
	for f, value := range o.Figures {
		if value.Doubt == nil || figures[f].fields == nil {
			continue
		}
		if fields[value.Doubt] == nil {
			doubted = append(doubted, value)
		}
		fields[value.Doubt] = append(fields[value.Doubt], figures[f].fields...)
	}
	for _, value := range doubted {
		precision := "unknown"
		if value.Precision == outcome.AtLeast {
			precision = "only a lower bound"
		}
		names := List(fields[value.Doubt])
		notes = append(notes, fmt.Sprintf("not exact: %s, %s: %s", names, precision, DoubtOf(o, value.Doubt)))
	}
	return notes
}
