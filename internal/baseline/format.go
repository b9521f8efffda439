package baseline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

const (
	heading = "gpumem baseline "
	version = 2 // it adds the records of packages
)

// version is the oldest that can hold the records, so that a file stays open to earlier releases for as long as it can.
func (f File) version() int {
	for c := range f {
		if c.IsOfPackage() {
			return version
		}
	}
	return 1
}

// Checks returns the names of the records, in the file's order.
func (f File) Checks() []Check { return slices.SortedFunc(maps.Keys(f), compareChecks) }

// device is the file's word for where a check ran.
func (c Check) device() string {
	if c.Simulated {
		return "sim"
	}
	return "gpu"
}

func compareChecks(a, b Check) int {
	return cmp.Or(cmp.Compare(a.Test, b.Test), cmp.Compare(a.Nth, b.Nth), cmp.Compare(a.device(), b.device()))
}

// Format returns the file's text, which is the same for the same records.
func (f File) Format() []byte {
	text := fmt.Appendln(nil, heading+strconv.Itoa(f.version()))
	for _, c := range f.Checks() {
		for _, k := range f[c].Keys() {
			text = fmt.Appendf(text, "%q %d %s %s ", c.Test, c.Nth, c.device(), k.Name)
			if k.Function != "" {
				text = fmt.Appendf(text, "%q ", k.Function)
			}
			text = fmt.Appendln(text, f[c][k])
		}
	}
	return text
}
