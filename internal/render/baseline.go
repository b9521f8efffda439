package render

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/verdict"
)

func recordedValue(k baseline.Key, value int64) string {
	counts := []string{
		baseline.Allocs, baseline.LeakedAllocs, baseline.LeakedHandles, baseline.KeptHandles, baseline.SpareHandles,
	}
	if slices.Contains(counts, k.Name) {
		return number(value)
	}
	return Bytes(value)
}

// Raised words each limit that is higher in a new record. A total that had no record is new, and not raised.
func Raised(c baseline.Check, old, now baseline.Figures) (lines []string) {
	for _, k := range now.Keys() {
		_, wasRecorded := old[k]
		isSpare := k.Name == baseline.SpareBytes || k.Name == baseline.SpareHandles // 0 is not written
		wasRecorded = wasRecorded || isSpare && old != nil
		if k.IsLimit() && now[k] > old[k] && (wasRecorded || k.IsLeak()) {
			line := fmt.Sprintf("%s: %s, from %s", Line(c.Test), recordedFigure(k, now[k]), recordedValue(k, old[k]))
			lines = append(lines, line)
		}
	}
	return lines
}

// PeakGrew is the failure of a test whose peak exceeds the command's record. grown is the sites that have more of it.
func PeakGrew(recorded, now int64, grown []ledger.Share) string {
	lines := []string{fmt.Sprintf("gpumem: the peak grew from %s to %s", Bytes(recorded), Bytes(now))}
	lines = append(lines, sharesTable(grown)...)
	return strings.Join(lines, "\n") + "\n  Undo the growth, or accept it with go tool gpumem test -update -peaks"
}

func recordedFigure(k baseline.Key, value int64) string {
	text := k.Name + " " + recordedValue(k, value)
	if k.Function != "" {
		text += " in " + ShortFunction(k.Function)
	}
	return text
}

// ShortFunction is a Go function's name without the folders of its import path.
func ShortFunction(name string) string { return Line(name[strings.LastIndexByte(name, '/')+1:]) }

// baselineDiff shows the old and the new value of those keys that differ.
func baselineDiff(v *verdict.Verdict, keys []baseline.Key) (lines []string) {
	old, now := baseline.Figures{}, baseline.Figures{}
	for _, k := range keys {
		old[k] = v.Recorded[k]
		now[k] = v.Now[k]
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
	pattern := strings.ReplaceAll(regexp.QuoteMeta(Line(top)), "'", `'\''`)
	command := fmt.Sprintf("GPUMEM_UPDATE=1 go test -run '^%s$'", pattern)
	if v.Outcome.Simulated {
		return "GPUMEM_DEVICE=sim " + command
	}
	return command
}

func overBaselineFinding(v *verdict.Verdict, f verdict.Finding) finding {
	keys := slices.DeleteFunc(v.Now.Keys(), func(k baseline.Key) bool { return !k.IsLimit() })
	details := baselineDiff(v, keys)
	if len(f.Sites) > 0 {
		details = slices.Concat(details, []string{"  the functions that grew have these sites:"}, sharesTable(f.Sites))
	}
	return finding{
		headline: "grew past its baseline (-recorded +now)",
		details:  details,
		advice:   "Undo the growth, or accept it with " + updateCommand(v),
	}
}

func noBaselineFinding(v *verdict.Verdict) finding {
	return finding{
		headline: "this check has no record in " + baseline.Name,
		advice:   "Record it, and commit the file: " + updateCommand(v),
	}
}

func (n *noteList) baseline() {
	v := n.verdict
	if v.OtherDevice && len(v.Findings) > 0 {
		if v.Outcome.Simulated {
			n.add("its record is from a GPU, and is not held against the simulator")
		} else {
			n.add("its record is from the simulator, and is not held against a GPU")
		}
	}
	if v.Recording && !v.IsExact() {
		n.add("nothing was recorded, since the figures are not exact")
	}
	if len(v.Known) > 0 {
		n.addf("known leaks, in %s: %v", baseline.Name, Total(v.Known))
	}
	if v.Has(verdict.Leak) && !v.Baseline { // with the option Baseline, a finding shows the record
		for _, k := range v.Recorded.Keys() {
			if v.Now[k] > v.Recorded[k] {
				n.add("a known leak grew: its record is " + recordedFigure(k, v.Recorded[k]))
			}
		}
	}
	if shrunk := v.Shrunk(); len(shrunk) > 0 && !v.Recording && !v.Has(verdict.OverBaseline) {
		n.add("shrank below its baseline (-recorded +now); keep the gain with " + updateCommand(v))
		n.add(baselineDiff(v, shrunk)...)
	}
}
