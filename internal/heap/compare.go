package heap

import (
	"errors"
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
)

// Change is what a block did to one context's heap.
type Change struct {
	Reading  // afterwards
	Device   int
	Leaked   int64    // an estimate; 0 if the heap is as it was
	Suspects []string // the mangled names of the kernels that could have leaked it
}

// Compare judges two readings, given what was launched between them. Its error says why it cannot.
func Compare(before, after Reading, launches *ledger.Launches) (Change, error) {
	change := Change{Reading: after, Leaked: before.Room - after.Room}
	switch {
	case launches.ForeignHeap != ledger.NoHeap, change.Leaked != 0 && launches.Foreign && launches.Count == 0:
		return Change{}, errors.New("another test launched kernels that may use the same heap; do not run it in parallel with this one")
	case before.Room == 0:
		return Change{}, errors.New("the heap was full before the block, so a leak would not show; fix the earlier leak, or run this test alone")
	case before.Size != after.Size:
		return Change{}, errors.New("the heap's size changed in mid-block; set it before the check")
	case change.Leaked < 0:
		return Change{}, errors.New("the heap has more room than before, as when the block frees older blocks, and that could hide a leak; allocate and free inside the block")
	case change.Leaked == 0:
		return change, nil
	}
	// If no kernel is known to use the heap, what we know is wrong, and any could have.
	known := slices.ContainsFunc(launches.Distinct, func(k *ledger.Kernel) bool { return k.Heap != ledger.NoHeap })
	for _, k := range launches.Distinct {
		if k.Heap != ledger.NoHeap || !known {
			change.Suspects = append(change.Suspects, k.Name)
		}
	}
	return change, nil
}
