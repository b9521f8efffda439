package baseline

import (
	"cmp"
	"maps"
	"slices"
)

// The figures that a file can hold. The first four are totals, and with a function its part of one.
const (
	Allocs        = "allocs"
	Bytes         = "bytes"
	Peak          = "peak"
	Copied        = "copied"
	LeakedBytes   = "leaked-bytes"
	LeakedAllocs  = "leaked-allocs"
	LeakedHandles = "leaked-handles"
)

var figureNames = []string{Allocs, Bytes, Peak, Copied, LeakedBytes, LeakedAllocs, LeakedHandles}

// Key names one figure of a check.
type Key struct{ Name, Function string }

// IsLeak reports whether the figure is a known leak.
func (k Key) IsLeak() bool {
	return k.Name == LeakedBytes || k.Name == LeakedAllocs || k.Name == LeakedHandles
}

// Figures is the record of one check. What it lacks is 0.
type Figures map[Key]int64

// Check names a record.
type Check struct {
	Test      string
	Nth       int // among the test's checks with Baseline; 0 is the check that gpumem test adds
	Simulated bool
}

// On returns the same check on the simulator, or on a GPU.
func (c Check) On(simulated bool) Check {
	c.Simulated = simulated
	return c
}

// File is all the records of a package.
type File map[Check]Figures

// Keys returns the totals, and then the figures of each function.
func (f Figures) Keys() []Key {
	return slices.SortedFunc(maps.Keys(f), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Function, b.Function), cmp.Compare(a.Name, b.Name))
	})
}
