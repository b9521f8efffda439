package render

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/ianlancetaylor/demangle"
)

// Bytes is short where that is exact, and never the same for two numbers.
func Bytes(n int64) string {
	text, exact := rounded(n)
	switch {
	case exact:
		return text
	case -1<<20 < n && n < 1<<20:
		return fmt.Sprintf("%d B", n)
	}
	return fmt.Sprintf("%s (%d B)", text, n)
}

// About rounds an amount, for estimates and for context.
func About(n int64) string {
	text, _ := rounded(n)
	return text
}

// rounded has at most two decimals, which is exact for whole quarters of a unit.
func rounded(n int64) (text string, exact bool) {
	unit := int64(1)
	name := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n/unit/1024 != 0 {
			unit *= 1024
			name = larger
		}
	}
	text = strconv.FormatFloat(float64(n)/float64(unit), 'f', 2, 64)
	text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	wholeQuarters := (n%unit*4)%unit == 0
	return text + " " + name, wholeQuarters
}

func number(n int64) string { return strconv.FormatInt(n, 10) }

// Count is a number with its noun.
func Count(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "y"):
		noun = strings.TrimSuffix(noun, "y") + "ies"
	case strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// List joins words as a sentence does, and counts those past the tenth.
func List(words []string) string {
	if len(words) > MaxRows {
		words = append(words[:MaxRows:MaxRows], fmt.Sprintf("%d more", len(words)-MaxRows))
	}
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " and " + words[len(words)-1]
}

// longestSymbol bounds a demangled name, as a power of two: a short mangled one can expand without end.
const longestSymbol = 16

// Symbol demangles a C++ name, and leaves any other as it is.
func Symbol(name string) string { return demangle.Filter(name, demangle.MaxLength(longestSymbol)) }

func shortSymbol(name string) string {
	return demangle.Filter(name,
		demangle.NoParams, demangle.NoTemplateParams, demangle.NoClones, demangle.MaxLength(longestSymbol))
}

func kernelNames(mangled ...string) string {
	var names []string
	for _, name := range mangled {
		names = append(names, Line(Symbol(name)))
	}
	return List(names)
}

// Line keeps a user's text on one line, with nothing in it that a terminal would obey.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, text)
}
