package render

import (
	"bytes"
	"encoding/xml"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/stack"
)

var svgPath = flag.String("svg", "", "save the chart of a million events here, to look at it")

const hostile = `f<a&b>/"</text><script>`

func TestChartOfAMillionEventsIsSmallAndKeepsNamesAsText(t *testing.T) {
	const runs, pairs = 1000, 500
	var sites []*stack.Site
	for i := range 20 {
		frame := goruntime.Frame{Function: "model.layer" + fmt.Sprint(i), File: "layer.go", Line: 10 + i}
		sites = append(sites, stack.NewSite("cuMemAlloc", frame))
	}
	oddName := "T" + strings.ReplaceAll(hostile, "/", "")
	sites[1] = stack.NewSite("cuMemAlloc", goruntime.Frame{Function: oddName, File: "a.go", Line: 1})
	l := ledger.New()
	scope := l.Open(stack.Who{NotCurrent: true}, ledger.Config{})
	id := uintptr(1)
	for run := range runs {
		l.NextRun(scope)
		id++
		l.Alloc(&ledger.Call{Site: sites[run*run%len(sites)]}, ledger.Plain, id, 1<<20)
		for i := range pairs {
			size := int64(i) << 19
			if run == 600 && i == 7 {
				size = 900 << 20
			}
			l.Alloc(&ledger.Call{Site: sites[2]}, ledger.Plain, 1, size)
			l.Free(ledger.Plain, 1, 0, goruntime.OtherRoot)
		}
	}
	var svg bytes.Buffer
	chart := Chart{
		Title: hostile + "\x00\xff", Verdict: "gpumem: held too much",
		Usage: l.Close(scope, true), Limit: 1 << 30, LimitName: "MaxPeak",
	}
	if err := chart.SVG(&svg); err != nil || svg.Len() > 200_000 {
		t.Fatalf("%d B: %v", svg.Len(), err)
	}
	if *svgPath != "" {
		if err := os.WriteFile(*svgPath, svg.Bytes(), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	var picture struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(svg.Bytes(), &picture); err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{
		hostile, "Tf<a&b>", "MaxPeak 1 GiB", "peak 1.47 GiB", "run 1", "layer.go:12", "1001000 allocations and frees",
	} {
		if !slices.ContainsFunc(picture.Texts, func(text string) bool { return strings.Contains(text, part) }) {
			t.Errorf("%q is not among %q", part, picture.Texts)
		}
	}
}

func FuzzBytesNeverLookAlike(f *testing.F) {
	for _, n := range []int64{0, 1023, 1280, 1 << 20, 3<<30 - 1, -1 << 63} {
		f.Add(n, int16(1))
	}
	f.Fuzz(func(t *testing.T, n int64, gap int16) {
		if other := n + int64(gap); gap != 0 && Bytes(n) == Bytes(other) {
			t.Errorf("%d and %d both print as %s", n, other, Bytes(n))
		}
	})
}

func TestEveryCauseIsWorded(t *testing.T) {
	for cause := range doubt.Causes {
		if text := Doubt(doubt.Of(cause)); text == "" || strings.ContainsAny(text, "{}") {
			t.Errorf("cause %d reads %q", cause, text)
		}
	}
}
