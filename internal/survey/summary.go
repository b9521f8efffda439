package survey

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
)

// summary is the end of gpumem test's output.
func summary(results []result) string {
	results = slices.SortedStableFunc(slices.Values(results), func(a, b result) int {
		return cmp.Or(cmp.Compare(a.Package, b.Package), cmp.Compare(a.Test, b.Test))
	})
	lines := []string{headline(results)}
	section := func(title string, rows ...[]string) {
		if all := slices.Concat(rows...); len(all) > 0 {
			lines = append(append(lines, "", title+":"), all...)
		}
	}
	texts := func(of func(result) []string) []string { return byText(results, of) }
	leaks := bySite(results, func(r result) []siteTotal { return r.Leaks })
	kept := bySite(results, func(r result) []siteTotal { return r.Kept })

	section("Leaks, largest first", leaks.rows())
	section("Other findings", texts(func(r result) []string { return r.Findings }))
	section("Tests whose repeat proved nothing, so that what they left stands",
		texts(func(r result) []string { return []string{r.Unproven} }))
	section("Refused frees, and memory lost with a context", texts(func(r result) []string { return r.Misuses }))
	section("Known leaks", bySite(results, func(r result) []siteTotal { return r.Known }).rows())
	section("Known leaks that are fixed or smaller; keep the gain with -update",
		texts(func(r result) []string { return r.Fixed }))
	section("Kept to the end, "+render.Bytes(kept.bytes())+" in all", kept.rows())
	section("Kept by libraries and pools", texts(func(r result) []string { return r.Overhead }))
	section("Largest peaks", peaks(results))
	section("Peaks that are not recorded", texts(func(r result) []string { return []string{r.Unrecorded} }))
	section("Raised by this update", raised(results))
	section("Notes", texts(func(r result) []string { return r.Notes }))
	section("Could not measure", texts(func(r result) []string { return r.Doubts }))

	hasNews := func(r result) bool { return r.Measured || r.hasFinding() || len(r.Doubts) > 0 }
	if !slices.ContainsFunc(results, hasNews) {
		lines = append(lines, "", "gpumem: no test used the GPU in its own process, so nothing was measured. "+
			"Check the build tags and -run, and that the code does not skip or fall back on the CPU.")
	} else if len(leaks.totals) > 0 {
		lines = append(lines, "", "Free these, or record them as known with go tool gpumem test -update, "+
			"so that only new ones fail.")
	}
	return strings.Join(lines, "\n")
}

func headline(results []result) string {
	var tests, used, failed, doubted, failedPackages int
	var simulated bool
	for _, r := range results {
		simulated = simulated || r.Simulated
		if r.Test != "" {
			tests++
		}
		if r.Used {
			used++
		}
		switch {
		case r.Test == "" && r.hasFinding():
			failedPackages++
		case r.hasFinding():
			failed++
		case r.Test != "" && len(r.Doubts) > 0:
			doubted++
		}
	}
	var counts []string
	if failed > 0 || failedPackages == 0 {
		counts = append(counts, fmt.Sprintf("%d with findings", failed))
	}
	if failedPackages > 0 {
		counts = append(counts, "findings in "+render.Count(failedPackages, "package")+" as a whole")
	}
	return fmt.Sprintf("gpumem: %s%s: %s, %d not measured; %d used the GPU",
		render.Count(tests, "test"), render.SimulatedMark(simulated), strings.Join(counts, ", "), doubted, used)
}

func testName(r result) string {
	if r.Test == "" {
		return "package " + render.Line(path.Base(r.Package))
	}
	return render.Line(path.Base(r.Package) + "." + r.Test)
}

func someTests(tests []string) string {
	tests = slices.Compact(slices.Clone(tests))
	switch {
	case len(tests) == 0:
		return "no test"
	case len(tests) > render.MaxRows:
		return strings.Join(tests[:render.MaxRows], ", ") + fmt.Sprintf(" and %d more", len(tests)-render.MaxRows)
	}
	return strings.Join(tests, ", ")
}

// lineTotal is what one line left alive, in all tests.
type lineTotal struct {
	ledger.Amount
	sites []siteTotal
	tests []string
}

type lineKey struct {
	sourceLine
	handle string
}

// lineTotals adds sites up by their line. The zero value is empty.
type lineTotals struct {
	totals []*lineTotal
	index  map[lineKey]*lineTotal
}

func (l *lineTotals) add(site siteTotal, tests ...string) {
	if l.index == nil {
		l.index = map[lineKey]*lineTotal{}
	}
	key := lineKey{site.Source, site.Handle}
	if l.index[key] == nil {
		l.index[key] = &lineTotal{}
		l.totals = append(l.totals, l.index[key])
	}
	total := l.index[key]
	total.Amount = total.Plus(site.Amount)
	total.sites = append(total.sites, site)
	total.tests = append(total.tests, tests...)
}

func (l *lineTotals) bytes() (bytes int64) {
	for _, total := range l.totals {
		bytes += total.Bytes
	}
	return bytes
}

// rows puts the largest first.
func (l *lineTotals) rows() (lines []string) {
	slices.SortStableFunc(l.totals, func(a, b *lineTotal) int { return largerFirst(a.Amount, b.Amount) })
	for _, total := range l.totals {
		lines = append(lines, total.headline(), "      in "+someTests(total.tests))
		lines = append(lines, byCaller(total.sites)...)
	}
	return lines
}

func bySite(results []result, of func(result) []siteTotal) *lineTotals {
	var lines lineTotals
	for _, r := range results {
		for _, site := range of(r) {
			lines.add(site, testName(r))
		}
	}
	return &lines
}

func (t *lineTotal) headline() string {
	site := t.sites[0]
	amount := render.Allocations(t.Amount)
	if site.Handle != "" {
		amount = render.Count(t.Count, site.Handle)
	}
	text := "  " + amount + "  " + site.Source.Function
	if site.Source.File != "" {
		text += "  " + site.Source.place()
	}
	return text
}

func byText(results []result, of func(result) []string) (lines []string) {
	tests := map[string][]string{}
	for _, r := range results {
		for _, text := range of(r) {
			tests[text] = append(tests[text], testName(r))
		}
	}
	delete(tests, "")
	for _, text := range slices.Sorted(maps.Keys(tests)) {
		lines = append(lines, "  "+strings.ReplaceAll(text, "\n", "\n  "), "      in "+someTests(tests[text]))
	}
	return lines
}

func peaks(results []result) (lines []string) {
	const shown = 5
	highestFirst := func(a, b result) int { return cmp.Compare(b.Peak, a.Peak) }
	for _, r := range slices.SortedStableFunc(slices.Values(results), highestFirst) {
		if r.Peak > 0 && len(lines) < shown {
			lines = append(lines, "  "+render.Bytes(r.Peak)+"  "+testName(r))
		}
	}
	return lines
}

func raised(results []result) (lines []string) {
	for _, r := range results {
		for _, figure := range r.Raised {
			lines = append(lines, "  "+render.Line(path.Base(r.Package))+"  "+figure)
		}
	}
	return lines
}
