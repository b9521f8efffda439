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

// table lays rows out in their order. Past ten it only counts them.
func table(rows []Row) []string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	shown := rows[:min(len(rows), MaxRows)]
	heights := make([]int, len(shown))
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
	laid := strings.Split(text.String(), "\n")
	for i, r := range shown {
		for _, line := range laid[:heights[i]] {
			lines = append(lines, strings.TrimRight(line, " "))
		}
		laid = laid[heights[i]:]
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

func (r Row) lead() string {
	sign, amount, detail := "+", Bytes(r.Bytes), fmt.Sprintf("%d x", r.Count)
	if r.Gone {
		sign = "-"
	}
	switch {
	case r.Handle != "":
		amount, detail = Count(r.Count, r.Handle), ""
	case r.Count < 2:
		detail = ""
	case r.Each > 0:
		detail += " " + Bytes(r.Each)
	default:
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
		if !full && slices.Contains(frames[:i], f) && i < len(frames)-1 {
			repeats++
			continue
		}
		if repeats > 0 {
			cells = append(cells, "("+Count(repeats, "repeated frame")+")\t")
		}
		cells, repeats = append(cells, Function(f)+"\t"+Place(f)), 0
	}
	return cells
}
