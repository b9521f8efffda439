package stack

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Root is what a goroutine was started to do.
type Root uint8

// The roots that matter for attribution.
const (
	Other     Root = iota
	Test           // a test's, benchmark's or fuzz target's own goroutine
	Finalizer      // the runtime's finalizer or cleanup runner
)

// rootFunction returns the function that a goroutine was started with.
func rootFunction(calls []Frame) string {
	if n := len(calls); n >= 2 && calls[n-1].Function == "runtime.goexit" {
		return calls[n-2].Function
	}
	return ""
}

func isTestRunner(function string) bool {
	return strings.HasPrefix(function, "testing.") && !strings.HasPrefix(function, "testing.(*B).RunParallel")
}

func rootOf(calls []Frame) Root {
	switch name := rootFunction(calls); {
	case name == "runtime.runFinalizers", name == "runtime.runCleanups":
		return Finalizer
	case isTestRunner(name):
		return Test
	}
	return Other
}

var testLiteral = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[^.]+\.(Test|Benchmark|Fuzz|Example)[^.]*\.func\d+(\.(func)?\d+|-range\d+)*$`)
})

func isInline(calls []Frame) bool {
	for _, f := range slices.Backward(calls) {
		if !hasPrefix(f.Function, "runtime.", "runtime/pprof.", "sync.(*WaitGroup).", "golang.org/x/sync/errgroup.", "testing.(*B).RunParallel") {
			name := f.Function[strings.LastIndexByte(f.Function, '/')+1:]
			return strings.HasSuffix(f.File, "_test.go") && !strings.Contains(name, ".TestMain.") && testLiteral().MatchString(name)
		}
	}
	return false
}

// Who is the goroutine behind a call.
type Who struct {
	Goroutine uint64 // 0 for a native thread
	Label     string
	Root      Root
	Inline    bool // see Site
	Explicit  bool // the label comes from a context, through pprof.Do
	Elsewhere bool // it is not the calling goroutine
	Kin       *Kin // nil until it is needed
}

// Who returns the calling goroutine, which is at this site.
func (s *Site) Who() Who {
	label := Label()
	return Who{Goroutine: Goroutine(), Label: label, Root: s.Root, Inline: s.Inline, Explicit: s.Labelled && label != ""}
}

// Lineage returns the goroutine with its ancestors, or nil.
func (w *Who) Lineage() *Kin {
	if w.Kin == nil && !w.Elsewhere {
		w.Kin = myKin(w.Goroutine)
	}
	return w.Kin
}
