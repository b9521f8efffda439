package render

import (
	"encoding/xml"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

const (
	chartWidth            = 960
	plotLeft, plotRight   = 90.0, 930.0
	plotTop, plotBottom   = 96.0, 340.0
	sitesTop, siteHeight  = 412.0, 22.0
	chartSites            = 6
	blue, pale, red, grey = "#1f5fa8", "#cfe0f3", "#c0392b", "#666"
)

// canvas is an SVG in the making.
type canvas struct {
	strings.Builder
	events  int   // where the horizontal axis ends
	ceiling int64 // where the vertical one ends, in bytes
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
	u := chart.Usage
	shares := ledger.Shares(u.Sites, ledger.AtPeak)
	siteLines := min(len(shares), chartSites+1) // the last counts the rest
	height := int(sitesTop + siteHeight*float64(siteLines+1))
	step, ceiling := chart.scale()
	c := &canvas{events: u.Timeline.Events + 1, ceiling: ceiling}

	c.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" `+
		`font-family="sans-serif" font-size="12">`+"\n", chartWidth, height)
	c.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	c.text(20, 28, `font-size="16" font-weight="bold"`, chart.Title, 85)
	c.text(20, 50, `font-size="13" fill="`+red+`"`, chart.Verdict, 125)
	c.grid(step)
	c.footprint(chart.Footprint)
	c.curve(u.Timeline)
	c.runs(u)
	c.limit(chart.LimitName, chart.Limit)
	c.captions(u)
	c.sites(shares, u.Peak)
	c.WriteString("</svg>\n")
	_, err := io.WriteString(w, c.String())
	return err
}

// scale returns the bytes between grid lines, which is a power of two, and those at the top line.
func (chart Chart) scale() (step, ceiling int64) {
	highest := max(chart.Usage.Peak, chart.Footprint, 4)
	if chart.Limit <= 4*highest { // a limit far above would flatten the curve
		highest = max(highest, chart.Limit)
	}
	step = 1 << max(bits.Len64(uint64(highest))-3, 0)
	return step, (highest/step + 1) * step
}

func (c *canvas) grid(step int64) {
	for level := int64(0); level <= c.ceiling; level += step {
		c.line(plotLeft, c.y(level), plotRight, c.y(level), `stroke="#e4e4e4"`)
		c.text(plotLeft-8, c.y(level)+4, `text-anchor="end" fill="`+grey+`"`, About(level), 12)
	}
}

func (c *canvas) footprint(bytes int64) {
	if bytes <= 0 {
		return
	}
	y := c.y(bytes)
	c.printf(`<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="#e69f00" opacity=".15"/>`+"\n",
		plotLeft, y, plotRight-plotLeft, plotBottom-y)
	c.line(plotLeft, y, plotRight, y, `stroke="#e69f00" stroke-width="2"`)
	c.text(plotLeft+6, y+14, `fill="#8a5f00"`, "the process's real memory rose by "+Bytes(bytes), 80)
}

// limit names a limit, and draws it if it is within the plot.
func (c *canvas) limit(name string, bytes int64) {
	if bytes < 0 {
		return
	}
	if bytes <= c.ceiling {
		y := c.y(bytes)
		c.line(plotLeft, y, plotRight, y, `stroke="`+red+`" stroke-width="1.5" stroke-dasharray="7 4"`)
	}
	c.text(plotRight, plotTop-22, `text-anchor="end" fill="`+red+`"`, "- - "+name+" "+Bytes(bytes), 60)
}

func (c *canvas) captions(u *ledger.Usage) {
	c.text(plotLeft, plotTop-22, `fill="`+blue+`"`, "device memory held by the block; ● peak "+Bytes(u.Peak), 80)
	c.text((plotLeft+plotRight)/2, plotBottom+36, `text-anchor="middle" fill="`+grey+`"`,
		fmt.Sprintf("time, as %d allocations and frees in their order", u.Timeline.Events), 80)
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
	high := outline(func(s ledger.Span) int64 { return s.High })
	low := outline(func(s ledger.Span) int64 { return s.Low })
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
		c.printf(`<circle cx="%.1f" cy="%.1f" r="4.5" fill="%s"/>`+"\n",
			c.x(peak*t.Stride+1), c.y(t.Spans[peak].High), blue)
	}
}

// runs marks where each run begins, as far as there is room for the labels.
func (c *canvas) runs(u *ledger.Usage) {
	const room = 80
	last := -float64(room)
	for _, mark := range u.Timeline.Marks {
		x := c.x(mark.Event + 1)
		fits := x-last >= room && x < chartWidth-room
		if u.Runs > 1 && fits {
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
		width := max(1, 200*float64(s.Bytes)/float64(peak))
		c.printf(`<rect x="20" y="%.1f" width="%.1f" height="16" fill="%s"/>`+"\n", y, width, blue)
		c.text(315, y+13, `text-anchor="end"`, About(s.Bytes), 14)
		name := s.Site.API
		if frames := s.Site.Shown(); len(frames) > 0 {
			innermostOfUsers := max(slices.IndexFunc(frames, stack.Frame.IsUsers), 0)
			name += " in " + Function(frames[innermostOfUsers])
		}
		c.text(330, y+13, "", Where(s.Site)+" · "+name, 90)
	}
}
