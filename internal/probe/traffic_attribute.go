package probe

import (
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Attributable returns why the profiler's ranges could not be matched with these launches, or nil.
func Attributable(launches *outcome.Launches) *doubt.Doubt {
	switch {
	case launches.Foreign:
		return doubt.Of(doubt.TrafficShared)
	case launches.InGraph:
		return doubt.Of(doubt.TrafficInGraph)
	case launches.Count > outcome.MaxLogged:
		return &doubt.Doubt{Cause: doubt.TrafficTooLong, Count: int64(launches.Count), Bound: outcome.MaxLogged}
	}
	return nil
}

// Attribute adds each range to the kernel of the launch that has its place in the order.
func Attribute(totals map[*ledger.Kernel]outcome.DRAM, launches *outcome.Launches, ranges []outcome.DRAM) *doubt.Doubt {
	if why := Attributable(launches); why != nil {
		return why
	}
	if len(ranges) != launches.Count {
		return &doubt.Doubt{Cause: doubt.TrafficMismatch, Count: int64(len(ranges)), Bound: int64(launches.Count)}
	}
	for i, kernel := range launches.Order {
		total := totals[kernel]
		total.Read += ranges[i].Read
		total.Written += ranges[i].Written
		totals[kernel] = total
	}
	return nil
}
