package baseline

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Parse reads a file's text. An error begins with the number of the line.
func Parse(text string) (File, error) {
	const byteOrderMark = "\ufeff"
	f := File{}
	var (
		number     int
		hasHeading bool
		damage     error // held back, since a conflict marker or a version further down explains it better
	)
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimSpace(strings.TrimPrefix(line, byteOrderMark))
		switch {
		case line == "":
		case strings.HasPrefix(line, heading):
			if got := strings.TrimSpace(line[len(heading):]); got != "1" && got != strconv.Itoa(version) {
				return nil, fmt.Errorf("%d: the file has version %.20q, and this gpumem reads up to version %d; "+
					"upgrade gpumem", number, got, version)
			}
			hasHeading = true
		case isConflictMarker(line):
			return nil, fmt.Errorf("%d: this is a merge conflict marker; "+
				"resolve the conflict, then record again with GPUMEM_UPDATE=1", number)
		default:
			err := f.addLine(line)
			if err != nil && damage == nil {
				damage = fmt.Errorf("%d: %w; mend or delete the line", number, err)
			}
		}
	}
	if damage != nil {
		return nil, damage
	}
	if !hasHeading && len(f) > 0 {
		return nil, fmt.Errorf("1: the line %q is missing; put it back", heading+strconv.Itoa(f.version()))
	}
	return f, nil
}

func isConflictMarker(line string) bool {
	first := line[:1]
	return strings.ContainsAny(first, "<=>|") && strings.HasPrefix(line, strings.Repeat(first, 7))
}

// addLine takes a line twice, as a merge may leave it, but not two values for one figure.
func (f File) addLine(line string) error {
	c, k, value, ok := parseLine(line)
	if !ok {
		return errors.New(`this is not "test" check gpu|sim figure ["function"] number`)
	}
	if old, twice := f[c][k]; twice && old != value {
		return fmt.Errorf("an earlier line gives this figure as %d", old)
	}
	if f[c] == nil {
		f[c] = Figures{}
	}
	f[c][k] = value
	return nil
}

// A line has one of two shapes. These say which of its words are quoted.
var (
	withoutFunction = []bool{true, false, false, false, false}
	withFunction    = []bool{true, false, false, false, true, false}
)

func parseLine(line string) (c Check, k Key, value int64, ok bool) {
	words, quoted := splitWords(line)
	if slices.Equal(quoted, withFunction) {
		k.Function = words[4]
	} else if !slices.Equal(quoted, withoutFunction) {
		return c, k, 0, false
	}
	k.Name = words[3]
	nth, nthErr := strconv.ParseUint(words[1], 10, 31)
	n, nErr := strconv.ParseUint(words[len(words)-1], 10, 63)
	c = Check{Test: words[0], Nth: int(nth), Simulated: words[2] == "sim"}

	validCheck := nthErr == nil && words[2] == c.device()
	lacksFunction := k.IsLeak() && k.Function == ""
	validFigure := nErr == nil && slices.Contains(figureNames, k.Name) && !lacksFunction
	return c, k, int64(n), validCheck && validFigure
}

// splitWords returns a line's words, and which of them were Go strings. It returns nothing for a broken string,
// and stops once there are too many.
func splitWords(line string) (words []string, quoted []bool) {
	for line != "" && len(words) <= len(withFunction) {
		length := strings.IndexAny(line+" ", " \t")
		word := line[:length]
		isQuoted := line[0] == '"'
		if isQuoted {
			literal, err := strconv.QuotedPrefix(line)
			if err != nil {
				return nil, nil
			}
			word, _ = strconv.Unquote(literal) // QuotedPrefix has checked it
			length = len(literal)
		}
		words = append(words, word)
		quoted = append(quoted, isQuoted)
		line = strings.TrimLeft(line[length:], " \t")
	}
	return words, quoted
}
