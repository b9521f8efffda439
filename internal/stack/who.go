package stack

import (
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/goruntime"
)

// Who is the goroutine behind a call.
type Who struct {
	Goroutine uint64 // 0 for a native thread
	Label     string // of the scope that it was started in or works for, or ""
	Root      goruntime.Root

	InTestLiteral bool // see Site
	Explicit      bool // it was given the label for this job, through pprof.Do, and did not inherit it
	NotCurrent    bool // the call is being handled on another goroutine, so nothing more can be found out

	// Lineage costs a traceback and is rarely needed, so it is nil until FindLineage, unless it was at hand.
	Lineage       *goruntime.Lineage
	lineageSought bool
}

// Who returns the calling goroutine, which is at this site.
func (s *Site) Who() Who {
	goroutine, label := goruntime.Goroutine(), goruntime.Label()
	return Who{
		Goroutine: goroutine, Label: label, Root: s.Root, Lineage: goruntime.CachedLineage(goroutine),
		InTestLiteral: s.InTestLiteral, Explicit: s.Labelled && label != "",
	}
}

// Me returns the calling goroutine, for a call whose line no report shows. For a test's own that takes no stack.
func Me() Who {
	if MyRoot() != goruntime.TestRoot {
		return Caller("").Who()
	}
	goroutine := goruntime.Goroutine()
	return Who{
		Goroutine: goroutine, Label: goruntime.Label(), Root: goruntime.TestRoot,
		Lineage: goruntime.CachedLineage(goroutine),
	}
}

// LacksLineage reports whether FindLineage could still add something.
func (w *Who) LacksLineage() bool { return w.Lineage == nil && !w.NotCurrent && !w.lineageSought }

// FindLineage fills in Lineage if it can. It may stop the world.
func (w *Who) FindLineage() {
	if w.LacksLineage() {
		w.Lineage = goruntime.FindLineage(w.Goroutine)
		w.lineageSought = true
	}
}

// roots remembers some goroutines' roots, which never change. Each slot holds an id, and in the low byte its root.
var roots [1024]atomic.Uint64

// MyRoot returns the root of the calling goroutine. Nearly always that takes no stack.
func MyRoot() goruntime.Root {
	goroutine := goruntime.Goroutine()
	slot := &roots[goroutine%uint64(len(roots))]
	if known := slot.Load(); known>>8 == goroutine && goroutine != 0 {
		return goruntime.Root(known)
	}
	root := Caller("").Root
	slot.Store(goroutine<<8 | uint64(root))
	return root
}
