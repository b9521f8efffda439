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

// SetAt makes w the calling goroutine, which is at a site.
func (w *Who) SetAt(s *Site) {
	w.Goroutine = goruntime.Goroutine()
	w.Label, _ = goruntime.LabelAndOrigin()
	w.Root, w.InTestLiteral = s.Root, s.InTestLiteral
	w.Explicit = s.Labelled && w.Label != ""
	w.NotCurrent, w.lineageSought = false, false
	w.Lineage = goruntime.CachedLineage(w.Goroutine)
}

// SetToMe is SetAt for a call whose line no report shows. That seldom takes the stack.
func (w *Who) SetToMe() {
	goroutine := goruntime.Goroutine()
	began := startOf(goroutine)
	label, mayBeFromDo := goruntime.LabelAndOrigin()
	if mayBeFromDo && began.root != goruntime.TestRoot {
		w.SetAt(Caller(""))
		return
	}
	w.Goroutine, w.Label = goroutine, label
	w.Root, w.InTestLiteral = began.root, began.inTestLiteral
	w.Explicit, w.NotCurrent, w.lineageSought = false, false, false
	w.Lineage = goruntime.CachedLineage(goroutine)
}

// Me returns the calling goroutine.
func Me() (who Who) {
	who.SetToMe()
	return who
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

// start is what the outer end of a goroutine's stack says, which never changes.
type start struct {
	root          goruntime.Root
	inTestLiteral bool
}

// starts remembers some goroutines' starts. Each slot holds an id, then literalBit, and in the low byte a root.
var starts [1024]atomic.Uint64

const (
	literalBit = 1 << 8
	idShift    = 9
)

// startOf is given the id of the calling goroutine. Nearly always it takes no stack.
func startOf(goroutine uint64) start {
	slot := &starts[goroutine%uint64(len(starts))]
	known := slot.Load()
	if known>>idShift != goroutine || goroutine == 0 {
		site := Caller("")
		known = goroutine<<idShift | uint64(site.Root)
		if site.InTestLiteral {
			known |= literalBit
		}
		slot.Store(known)
	}
	return start{goruntime.Root(known), known&literalBit != 0}
}

// MyRoot returns the root of the calling goroutine.
func MyRoot() goruntime.Root { return startOf(goruntime.Goroutine()).root }
