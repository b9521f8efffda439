package baseline

import (
	"cmp"
	"maps"
	"slices"
	"strings"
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
	KeptBytes     = "kept-bytes"
	KeptHandles   = "kept-handles"
	SpareBytes    = "spare-bytes"
	SpareHandles  = "spare-handles"
)

var figureNames = []string{
	Allocs, Bytes, Peak, Copied, LeakedBytes, LeakedAllocs, LeakedHandles,
	KeptBytes, KeptHandles, SpareBytes, SpareHandles,
}

// Key names one figure of a check.
type Key struct{ Name, Function string }

// IsLeak reports whether the figure is a known leak.
func (k Key) IsLeak() bool {
	return k.Name == LeakedBytes || k.Name == LeakedAllocs || k.Name == LeakedHandles
}

// IsLimit is false for a function's part of a total, which only explains that.
func (k Key) IsLimit() bool { return k.Function == "" || k.IsLeak() }

// MarshalText lets Figures be JSON.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.Name + " " + k.Function), nil }

// UnmarshalText undoes MarshalText.
func (k *Key) UnmarshalText(text []byte) error {
	k.Name, k.Function, _ = strings.Cut(string(text), " ")
	return nil
}

// Figures is the record of one check. What it lacks is 0.
type Figures map[Key]int64

// AddLeak adds what a function has leaked.
func (f Figures) AddLeak(function string, isHandle bool, count int, bytes int64) {
	if isHandle {
		f[Key{LeakedHandles, function}] += int64(count)
		return
	}
	f[Key{LeakedAllocs, function}] += int64(count)
	f[Key{LeakedBytes, function}] += bytes
}

// Check names a record.
type Check struct {
	Test      string
	Nth       int // among the test's checks with Baseline; 0 is the check that gpumem test adds
	Simulated bool
}

const packageName = "package"

// OfPackage names the record of all that is no one test's. selection is the flags that chose the tests, if any did.
func OfPackage(selection string, simulated bool) Check {
	return Check{Test: strings.TrimSpace(packageName + " " + selection), Simulated: simulated}
}

// IsOfPackage reports whether OfPackage made the name. No test's begins like that.
func (c Check) IsOfPackage() bool { return strings.HasPrefix(c.Test, packageName) }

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
