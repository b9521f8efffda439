// Package baseline reads and writes the file in which a package's recorded figures are kept.
package baseline

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The figures that a file can hold. The first four are totals, and with a function its share of one.
const (
	Allocs        = "allocs"
	Bytes         = "bytes"
	Peak          = "peak"
	Copied        = "copied"
	LeakedBytes   = "leaked-bytes"
	LeakedAllocs  = "leaked-allocs"
	LeakedHandles = "leaked-handles"
)

var names = []string{Allocs, Bytes, Peak, Copied, LeakedBytes, LeakedAllocs, LeakedHandles}

// Key names one figure of a check.
type Key struct{ Name, Function string }

// IsLeak reports whether the figure is a known leak.
func (k Key) IsLeak() bool { return strings.HasPrefix(k.Name, "leaked-") }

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

const (
	heading = "gpumem baseline "
	version = 1
)

var devices = map[bool]string{false: "gpu", true: "sim"}

// Format returns the file's text, which is the same for the same records.
func (f File) Format() []byte {
	text := fmt.Appendln(nil, heading+strconv.Itoa(version))
	for _, c := range slices.SortedFunc(maps.Keys(f), func(a, b Check) int {
		return cmp.Or(cmp.Compare(a.Test, b.Test), cmp.Compare(a.Nth, b.Nth), cmp.Compare(devices[a.Simulated], devices[b.Simulated]))
	}) {
		for _, k := range f[c].Keys() {
			text = fmt.Appendf(text, "%q %d %s %s ", c.Test, c.Nth, devices[c.Simulated], k.Name)
			if k.Function != "" {
				text = fmt.Appendf(text, "%q ", k.Function)
			}
			text = fmt.Appendln(text, f[c][k])
		}
	}
	return text
}

// Keys returns the totals, and then the figures of each function.
func (f Figures) Keys() []Key {
	return slices.SortedFunc(maps.Keys(f), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Function, b.Function), cmp.Compare(a.Name, b.Name))
	})
}

// Parse reads a file's text. An error begins with the number of the line.
func Parse(text string) (File, error) {
	f, headed, number := File{}, false, 0
	var damage error
	for line := range strings.Lines(text) {
		number++
		var err error
		switch line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); {
		case line == "":
		case strings.HasPrefix(line, heading):
			if got := strings.TrimSpace(line[len(heading):]); got != strconv.Itoa(version) {
				return nil, fmt.Errorf("%d: the file has version %.20q, and this gpumem reads version %d; upgrade gpumem", number, got, version)
			}
			headed = true
		case strings.ContainsAny(line[:1], "<=>|") && strings.HasPrefix(line, strings.Repeat(line[:1], 7)):
			return nil, fmt.Errorf("%d: this is a merge conflict marker; resolve the conflict, then record again with GPUMEM_UPDATE=1", number)
		default:
			err = f.add(line)
		}
		if err != nil && damage == nil { // a marker or a version further down explains it better
			damage = fmt.Errorf("%d: %w; mend or delete the line", number, err)
		}
	}
	if damage == nil && !headed && len(f) > 0 {
		damage = fmt.Errorf("1: the line %q is missing; put it back", heading+strconv.Itoa(version))
	}
	if damage != nil {
		return nil, damage
	}
	return f, nil
}

var errShape = errors.New(`this is not "test" check gpu|sim figure ["function"] number`)

func (f File) add(line string) error {
	words, quoted := split(line)
	if !slices.Equal(quoted, []bool{true, false, false, false, false}) && !slices.Equal(quoted, []bool{true, false, false, false, true, false}) {
		return errShape
	}
	k := Key{Name: words[3]}
	if len(words) == 6 {
		k.Function = words[4]
	}
	nth, nthErr := strconv.ParseUint(words[1], 10, 31)
	value, valueErr := strconv.ParseUint(words[len(words)-1], 10, 63)
	c := Check{words[0], int(nth), words[2] == devices[true]}
	if nthErr != nil || valueErr != nil || words[2] != devices[c.Simulated] || !slices.Contains(names, k.Name) || k.IsLeak() && k.Function == "" {
		return errShape
	}
	if old, twice := f[c][k]; twice && old != int64(value) {
		return fmt.Errorf("an earlier line gives this figure as %d", old)
	}
	if f[c] == nil {
		f[c] = Figures{}
	}
	f[c][k] = int64(value)
	return nil
}

// split returns a line's words, and which of them were Go strings. It returns nothing for a broken string.
func split(line string) (words []string, quoted []bool) {
	for ; line != "" && len(words) <= 6; line = strings.TrimLeft(line, " \t") {
		length := strings.IndexAny(line+" ", " \t")
		word := line[:length]
		if line[0] == '"' {
			literal, err := strconv.QuotedPrefix(line)
			if err != nil {
				return nil, nil
			}
			word, _ = strconv.Unquote(literal) // QuotedPrefix has checked it
			length = len(literal)
		}
		words, quoted, line = append(words, word), append(quoted, line[0] == '"'), line[length:]
	}
	return words, quoted
}
