package render

import (
	"cmp"
	"fmt"
	"path"
	"strings"
	"text/tabwriter"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

const (
	maxRows   = 10
	maxFrames = 6
)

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
	shown := rows[:min(len(rows), maxRows)]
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
		row := Row{Amount: s.Amount, API: s.Site.API, Frames: s.Site.Frames()}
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

// frameCells keeps the innermost frames and the outermost, which is the test.
func frameCells(frames []stack.Frame) (cells []string) {
	if len(frames) == 0 {
		return []string{"(a native thread)\t"}
	}
	for i, f := range frames {
		switch {
		case i < maxFrames-2 || i == len(frames)-1 || len(frames) <= maxFrames:
			cells = append(cells, Function(f)+"\t"+Place(f))
		case i == maxFrames-2:
			cells = append(cells, fmt.Sprintf("(%d more frames)\t", len(frames)-maxFrames+1))
		}
	}
	return cells
}

// Function is a frame's name without its import path.
func Function(f stack.Frame) string {
	if f.Library != "" {
		name := Symbol(cmp.Or(f.Function, "(native code)"))
		if len(name) > 60 {
			name = name[:57] + "..."
		}
		return Line(name)
	}
	return Line(f.Function[strings.LastIndexByte(f.Function, '/')+1:])
}

// Place is a frame's file and line, or its library.
func Place(f stack.Frame) string {
	if f.File == "" {
		return Line(f.Library)
	}
	return fmt.Sprintf("%s:%d", Line(path.Base(f.File)), f.Line)
}

// trail is the inner end of a site's stack on one line.
func trail(site *stack.Site) string {
	places := []string{site.API}
	for i, f := range site.Frames() {
		if i < maxFrames {
			places = append(places, cmp.Or(Place(f), Function(f)))
		}
	}
	return strings.Join(places, " <- ")
}

// Where is the innermost Go line of a site, or else its library.
func Where(site *stack.Site) string {
	frames := site.Frames()
	for _, f := range frames {
		if f.File != "" {
			return Place(f)
		}
	}
	if len(frames) == 0 {
		return "a native thread"
	}
	return cmp.Or(Place(frames[0]), Function(frames[0]))
}
