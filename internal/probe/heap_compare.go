package probe

import (
	"slices"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
)

// CompareHeap judges two readings, given what was launched between them.
func CompareHeap(before, after HeapReading, launches *outcome.Launches) (outcome.Heap, *doubt.Doubt) {
	change := outcome.Heap{Size: after.Size, Room: after.Room, Leaked: before.Room - after.Room}
	othersMayUseHeap := launches.ForeignHeap != ledger.NoHeap
	changedByOthers := change.Leaked != 0 && launches.Foreign && launches.Count == 0
	switch {
	case othersMayUseHeap, changedByOthers:
		return outcome.Heap{}, doubt.Of(doubt.HeapShared)
	case before.Room == 0:
		return outcome.Heap{}, doubt.Of(doubt.HeapFull)
	case before.Size != after.Size:
		return outcome.Heap{}, doubt.Of(doubt.HeapResized)
	case change.Leaked < 0:
		return outcome.Heap{}, doubt.Of(doubt.HeapGrew)
	case change.Leaked == 0:
		return change, nil
	}
	// If no kernel is known to use the heap, what we know is wrong, and any could have.
	mayUseHeap := func(k *ledger.Kernel) bool { return k.Heap != ledger.NoHeap }
	suspectAll := !slices.ContainsFunc(launches.Distinct, mayUseHeap)
	for _, k := range launches.Distinct {
		if suspectAll || mayUseHeap(k) {
			change.Suspects = append(change.Suspects, k.Name)
		}
	}
	return change, nil
}
