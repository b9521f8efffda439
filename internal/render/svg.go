package render

import (
	"encoding/xml"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Chart is a picture of a block's memory.
type Chart struct {
	Title, Verdict string
	Usage          *ledger.Usage
	Limit          int64 // -1 for none
	LimitName      string
	Footprint      int64 // its peak, or 0
}

// NewChart returns the chart of a verdict that has a finding.
func NewChart(title string, v *verdict.Verdict) Chart {
	chart := Chart{title, Headline(v), v.Outcome.Usage, v.Max[outcome.Leaks], "MaxLeak", 0}
	if v.Asks(outcome.Peak) {
		chart.Limit, chart.LimitName = v.Max[outcome.Peak], "MaxPeak"
	}
	if f := v.Outcome.Footprint; f != nil {
		if chart.Footprint = f.Peak; f.Peak > v.Max[outcome.FootprintPeak] || !v.Asks(outcome.Peak) {
			chart.Limit, chart.LimitName = v.Max[outcome.FootprintPeak], "MaxFootprint"
		}
	}
	return chart
}

// Pictures says where a failure's pictures are, or why there are none.
func Pictures(stem string, err error) string {
	if err != nil {
		return fmt.Sprintf("gpumem: no pictures of this failure: %v", err)
	}
	return fmt.Sprintf("gpumem: open the chart in a browser, and the profile with go tool pprof:\n  %s.svg\n  %[1]s.pprof", Line(stem))
}

const (
	chartWidth            = 960
	plotLeft, plotRight   = 90.0, 930.0
	plotTop, plotBottom   = 96.0, 340.0
	sitesTop, siteHeight  = 412.0, 22.0
	chartSites            = 6
	blue, pale, red, grey = "#1f5fa8", "#cfe0f3", "#c0392b", "#666"
)

type canvas struct {
	strings.Builder
	events  int
	ceiling int64
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(&c.Builder, format, args...) }

func (c *canvas) x(event int) float64 {
	return plotLeft + (plotRight-plotLeft)*float64(event)/float64(c.events)
}

func (c *canvas) y(bytes int64) float64 {
	return plotBottom - (plotBottom-plotTop)*float64(bytes)/float64(c.ceiling)
}

// text is the only way by which a name gets into the picture.
func (c *canvas) text(x, y float64, style, text string, most int) {
	if runes := []rune(Line(text)); len(runes) > most {
		text = string(runes[:most-1]) + "…"
	}
	c.printf(`<text x="%.1f" y="%.1f" %s>`, x, y, style)
	_ = xml.EscapeText(c, []byte(Line(text))) // a Builder does not fail
	c.WriteString("</text>\n")
}

func (c *canvas) line(x1, y1, x2, y2 float64, style string) {
	c.printf(`<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" %s/>`+"\n", x1, y1, x2, y2, style)
}

// SVG writes the chart as one self-contained image.
func (chart Chart) SVG(w io.Writer) error {
	r := chart.Usage
	shares := ledger.Shares(r.Sites, ledger.AtPeak)
	height := int(sitesTop + siteHeight*float64(min(len(shares), chartSites+1)+1))
	highest := max(r.Peak, chart.Footprint, 4)
	if chart.Limit <= 4*highest { // a limit far above would flatten the curve
		highest = max(highest, chart.Limit)
	}
	step := int64(1) << max(bits.Len64(uint64(highest))-3, 0)
	c := &canvas{events: r.Timeline.Events + 1, ceiling: (highest/step + 1) * step}

	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12">`+"\n", chartWidth, height)
	c.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	c.text(20, 28, `font-size="16" font-weight="bold"`, chart.Title, 85)
	c.text(20, 50, `font-size="13" fill="`+red+`"`, chart.Verdict, 125)
	for level := int64(0); level <= c.ceiling; level += step {
		c.line(plotLeft, c.y(level), plotRight, c.y(level), `stroke="#e4e4e4"`)
		c.text(plotLeft-8, c.y(level)+4, `text-anchor="end" fill="`+grey+`"`, About(level), 12)
	}
	if y := c.y(chart.Footprint); chart.Footprint > 0 {
		c.printf(`<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="#e69f00" opacity=".15"/>`+"\n", plotLeft, y, plotRight-plotLeft, plotBottom-y)
		c.line(plotLeft, y, plotRight, y, `stroke="#e69f00" stroke-width="2"`)
		c.text(plotLeft+6, y+14, `fill="#8a5f00"`, "the process's real memory rose by "+Bytes(chart.Footprint), 80)
	}
	c.curve(r.Timeline)
	c.runs(r)
	if chart.Limit >= 0 && chart.Limit <= c.ceiling {
		c.line(plotLeft, c.y(chart.Limit), plotRight, c.y(chart.Limit), `stroke="`+red+`" stroke-width="1.5" stroke-dasharray="7 4"`)
	}
	if chart.Limit >= 0 {
		c.text(plotRight, plotTop-22, `text-anchor="end" fill="`+red+`"`, "- - "+chart.LimitName+" "+Bytes(chart.Limit), 60)
	}
	c.text(plotLeft, plotTop-22, `fill="`+blue+`"`, "device memory held by the block; ● peak "+Bytes(r.Peak), 80)
	c.text((plotLeft+plotRight)/2, plotBottom+36, `text-anchor="middle" fill="`+grey+`"`,
		fmt.Sprintf("time, as %d allocations and frees in their order", r.Timeline.Events), 80)
	c.sites(shares, r.Peak)
	c.WriteString("</svg>\n")
	_, err := io.WriteString(w, c.String())
	return err
}

// curve draws each span's highest value pale and its lowest solid, so that merging hides no spike.
func (c *canvas) curve(t ledger.Timeline) {
	outline := func(value func(ledger.Span) int64) string {
		var d strings.Builder
		fmt.Fprintf(&d, "M%.1f %.1f", c.x(0), plotBottom)
		for i, span := range t.Spans {
			fmt.Fprintf(&d, "H%.1fV%.1f", c.x(i*t.Stride+1), c.y(value(span)))
		}
		fmt.Fprintf(&d, "H%.1f", plotRight)
		return d.String()
	}
	high, low := outline(func(s ledger.Span) int64 { return s.High }), outline(func(s ledger.Span) int64 { return s.Low })
	c.printf(`<path d="%sV%.1fZ" fill="%s"/>`+"\n", high, plotBottom, pale)
	c.printf(`<path d="%sV%.1fZ" fill="%s" opacity=".3"/>`+"\n", low, plotBottom, blue)
	c.printf(`<path d="%s" fill="none" stroke="%s" stroke-width="1.5"/>`+"\n", high, blue)
	peak := -1
	for i, span := range t.Spans {
		if peak < 0 || span.High > t.Spans[peak].High {
			peak = i
		}
	}
	if peak >= 0 {
		c.printf(`<circle cx="%.1f" cy="%.1f" r="4.5" fill="%s"/>`+"\n", c.x(peak*t.Stride+1), c.y(t.Spans[peak].High), blue)
	}
}

func (c *canvas) runs(r *ledger.Usage) {
	const room = 80
	last := -float64(room)
	for _, mark := range r.Timeline.Marks {
		if x := c.x(mark.Event + 1); r.Runs > 1 && x-last >= room && x < chartWidth-room {
			c.line(x, plotTop, x, plotBottom+6, `stroke="#999" stroke-dasharray="2 3"`)
			c.text(x+2, plotBottom+17, `fill="`+grey+`"`, fmt.Sprint("run ", mark.Run), 14)
			last = x
		}
	}
}

func (c *canvas) sites(shares []ledger.Share, peak int64) {
	heading := "Held at the peak"
	if len(shares) == 0 {
		heading = "The block allocated no device memory."
	}
	c.text(20, sitesTop-8, `font-weight="bold"`, heading, 60)
	for i, s := range shares {
		y := sitesTop + siteHeight*float64(i)
		if i == chartSites {
			c.text(330, y+13, `fill="`+grey+`"`, "and "+Count(len(shares)-i, "more call site"), 60)
			break
		}
		c.printf(`<rect x="20" y="%.1f" width="%.1f" height="16" fill="%s"/>`+"\n", y, max(1, 200*float64(s.Bytes)/float64(peak)), blue)
		c.text(315, y+13, `text-anchor="end"`, About(s.Bytes), 14)
		name := s.Site.API
		if frames := s.Site.Shown(); len(frames) > 0 {
			name += " in " + Function(frames[max(slices.IndexFunc(frames, stack.Frame.IsUsers), 0)])
		}
		c.text(330, y+13, "", Where(s.Site)+" · "+name, 90)
	}
}
