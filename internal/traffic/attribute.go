package traffic

import (
	"errors"
	"fmt"

	"github.com/gpumem/gpumem/internal/ledger"
)

// Attributable returns why the profiler's ranges could not be matched with these launches, or nil.
func Attributable(launches *ledger.Launches) error {
	switch {
	case launches.Foreign:
		return errors.New("another test launched kernels in the same context; do not run it in parallel with this one")
	case launches.InGraph:
		return errors.New("the counters do not tell a graph's kernels apart; launch them one by one")
	case launches.Count > ledger.MaxLogged:
		return fmt.Errorf("the block made %d launches, and the limit is %d; measure a shorter block", launches.Count, ledger.MaxLogged)
	}
	return nil
}

// Attribute adds each range to the kernel of the launch that has its place in the order.
func Attribute(totals map[*ledger.Kernel]Bytes, launches *ledger.Launches, ranges []Bytes) error {
	if err := Attributable(launches); err != nil {
		return err
	}
	if len(ranges) != launches.Count {
		return fmt.Errorf("the counters saw %d kernels where the block launched %d; run the test alone", len(ranges), launches.Count)
	}
	for i, kernel := range launches.Order {
		totals[kernel] = Bytes{totals[kernel].Read + ranges[i].Read, totals[kernel].Written + ranges[i].Written}
	}
	return nil
}
