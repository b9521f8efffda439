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
	version = 1
)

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
	text := fmt.Appendln(nil, heading+strconv.Itoa(version))
	for _, c := range slices.SortedFunc(maps.Keys(f), compareChecks) {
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
