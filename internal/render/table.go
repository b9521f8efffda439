package render

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

// MaxRows is how many items a table or a list shows before it only counts the rest.
const MaxRows = 10

// Row is something from one call site.
type Row struct {
	ledger.Amount
	Gone    bool   // it is shown with a minus
	Handle  string // the kind of handle, or "" for memory
	Each    int64  // the size of each, or 0 if that is not known
	API     string
	Frames  []stack.Frame
	Remarks []string
}

// table lays rows out in their order. Remarks go in after the columns are aligned, so that they widen none.
func table(rows []Row) []string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	shown := rows[:min(len(rows), MaxRows)]
	heights := make([]int, len(shown)) // in lines
	for i, r := range shown {
		lead := r.lead()
		for _, frame := range frameCells(r.Frames) {
			_, _ = fmt.Fprintf(w, "%s\t%s\n", lead, frame) // a Builder does not fail
			lead = "\t\t"
			heights[i]++
		}
	}
	_ = w.Flush()
	var lines []string
	aligned := strings.Split(text.String(), "\n")
	for i, r := range shown {
		for _, line := range aligned[:heights[i]] {
			lines = append(lines, strings.TrimRight(line, " "))
		}
		aligned = aligned[heights[i]:]
		for _, remark := range r.Remarks {
			lines = append(lines, "    "+remark)
		}
	}
	if rest := rows[len(shown):]; len(rest) > 0 {
		lines = append(lines, "  and "+Count(len(rest), "more call site"))
	}
	return lines
}

func sharesTable(shares []ledger.Share) []string {
	var rows []Row
	for _, s := range shares {
		row := Row{Amount: s.Amount, API: s.Site.API, Frames: framesOf(s.Site)}
		if s.Bytes == 0 {
			row.Handle = "handle"
		}
		rows = append(rows, row)
	}
	return table(rows)
}

// lead is the cells before a row's stack.
func (r Row) lead() string {
	sign := "+"
	if r.Gone {
		sign = "-"
	}
	amount := Bytes(r.Bytes)
	var detail string
	switch {
	case r.Handle != "":
		amount = Count(r.Count, r.Handle)
	case r.Count > 1 && r.Each > 0:
		detail = fmt.Sprintf("%d x %s", r.Count, Bytes(r.Each))
	case r.Count > 1:
		detail = fmt.Sprintf("in %d calls", r.Count)
	}
	return fmt.Sprintf("%s %s\t%s\t%s", sign, amount, detail, r.API)
}

// framesOf is a site's stack for a Row.
func framesOf(site *stack.Site) []stack.Frame {
	if env.FullStacks() {
		return site.Frames()
	}
	return site.Shown()
}

// frameCells folds the frames that are not the user's, and counts those that a recursion repeats.
func frameCells(frames []stack.Frame) (cells []string) {
	if len(frames) == 0 {
		return []string{"(a native thread)\t"}
	}
	full := env.FullStacks()
	if !full {
		frames = stack.Fold(frames)
	}
	repeats := 0
	for i, f := range frames {
		isOutermost := i == len(frames)-1
		if !full && !isOutermost && slices.Contains(frames[:i], f) {
			repeats++
			continue
		}
		if repeats > 0 {
			cells = append(cells, "("+Count(repeats, "repeated frame")+")\t")
		}
		cells = append(cells, Function(f)+"\t"+Place(f))
		repeats = 0
	}
	return cells
}
