package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/verdict"
)

func recordedFigure(k baseline.Key, value int64) string {
	text := k.Name + " " + Bytes(value)
	if k.Name == baseline.Allocs || k.Name == baseline.LeakedAllocs || k.Name == baseline.LeakedHandles {
		text = k.Name + " " + number(value)
	}
	if k.Function != "" {
		text += " in " + ShortFunction(k.Function)
	}
	return text
}

func ShortFunction(name string) string { return Line(name[strings.LastIndexByte(name, '/')+1:]) }

// baselineDiff shows the old and the new value of those keys that differ.
func baselineDiff(v *verdict.Verdict, keys []baseline.Key) (lines []string) {
	old, now := baseline.Figures{}, baseline.Figures{}
	for _, k := range keys {
		old[k], now[k] = v.Recorded[k], v.Now[k]
	}
	var changed keyReporter[baseline.Key]
	cmp.Equal(old, now, cmp.Reporter(&changed))
	for i, k := range changed.keys {
		if i == MaxRows {
			return append(lines, "  and "+Count(len(changed.keys)-i, "more figure"))
		}
		lines = append(lines, "- "+recordedFigure(k, old[k]), "+ "+recordedFigure(k, now[k]))
	}
	return lines
}

// updateCommand records a test's baseline. The name is quoted for a regular expression, and then for a shell.
func updateCommand(v *verdict.Verdict) string {
	if !v.Baseline {
		return "go tool gpumem test -update"
	}
	top, _, _ := strings.Cut(v.Record.Test, "/") // a function's name, and so never odd
	command := fmt.Sprintf("GPUMEM_UPDATE=1 go test -run '^%s$'", strings.ReplaceAll(regexp.QuoteMeta(Line(top)), "'", `'\''`))
	if v.Outcome.Simulated {
		return "GPUMEM_DEVICE=sim " + command
	}
	return command
}

func overBaseline(v *verdict.Verdict, f verdict.Finding) finding {
	keys := slices.DeleteFunc(v.Now.Keys(), func(k baseline.Key) bool { return k.Function != "" && !k.IsLeak() })
	details := baselineDiff(v, keys)
	if len(f.Sites) > 0 {
		details = slices.Concat(details, []string{"  the functions that grew have these sites:"}, sharesTable(f.Sites))
	}
	return finding{"grew past its baseline (-recorded +now)", details, "Undo the growth, or accept it with " + updateCommand(v)}
}

func noBaseline(v *verdict.Verdict) finding {
	return finding{"this check has no record in " + baseline.Name, nil, "Record it, and commit the file: " + updateCommand(v)}
}

func baselineNotes(v *verdict.Verdict) (notes []string) {
	if v.OtherDevice && len(v.Findings) > 0 {
		notes = append(notes, "its record is from "+map[bool]string{false: "the simulator, and is not held against a GPU", true: "a GPU, and is not held against the simulator"}[v.Outcome.Simulated])
	}
	if v.Recording && !v.IsExact() {
		notes = append(notes, "nothing was recorded, since the figures are not exact")
	}
	if len(v.Known) > 0 {
		notes = append(notes, fmt.Sprintf("known leaks, in %s: %v", baseline.Name, Total(v.Known)))
	}
	if v.Has(verdict.Leak) && !v.Baseline {
		for _, k := range v.Recorded.Keys() {
			if v.Now[k] > v.Recorded[k] {
				notes = append(notes, "a known leak grew: its record is "+recordedFigure(k, v.Recorded[k]))
			}
		}
	}
	if shrunk := v.Shrunk(); len(shrunk) > 0 && !v.Recording && !v.Has(verdict.OverBaseline) {
		notes = append(append(notes, "shrank below its baseline (-recorded +now); keep the gain with "+updateCommand(v)), baselineDiff(v, shrunk)...)
	}
	return notes
}
