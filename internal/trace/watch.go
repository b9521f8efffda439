package trace

import (
	"cmp"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/trace/hook"
)

// scopeWatch implements outcome.Watch.
type scopeWatch struct {
	*Tracer
	scope *ledger.Scope
	needs outcome.Needs

	// From when it opened.
	atOpen    *audit
	sleeps    uint64 // see hook.WakeDetails
	stacks    map[cuda.Context]stackLimit
	lateSlabs map[*known.Library]int

	// From its measured runs.
	runs       int
	atFirstRun *audit
	base       ownMemory // at the first run; nil if its growth is not wanted, or cannot be had
	afterRuns  []int64   // the rise since base
	footprint  *footprint

	// From its waits.
	notWaited   *doubt.Doubt
	unconfirmed int // allocations that the driver no longer had
}

// Watch implements outcome.Source.
func (t *Tracer) Watch(s *ledger.Scope, needs outcome.Needs) outcome.Watch {
	if needs.Details {
		hook.Details.Raise()
	}
	t.hookLoaded()
	w := &scopeWatch{Tracer: t, scope: s, needs: needs, lateSlabs: t.countLateSlabs()}
	w.atOpen = t.audit(false)
	w.sleeps = hook.WakeDetails()
	w.stacks = t.stackLimits(t.liveContexts())
	return w
}

// missedDetails reports whether some launches or copies went unseen, which may have been in any context.
func (w *scopeWatch) missedDetails() bool { return hook.DetailSleeps() != w.sleeps }

func (w *scopeWatch) EndWarmup() {
	w.CatchUp()
	w.lateSlabs = w.countLateSlabs() // a warm-up's blocks are in no figure
	w.atFirstRun = w.audit(false)
}

// maxRunsRead is the number of runs past which the process's memory is not read after each.
const maxRunsRead = 1000

func (w *scopeWatch) NextRun() {
	w.CatchUp()
	w.runs++
	switch {
	case w.runs == 1 && w.needs.Footprint:
		w.footprint = w.startFootprint(w.scope, true)
		w.atFirstRun = w.footprint.start
		w.base = w.footprint.base
	case w.runs == 1 && w.needs.ProcessGrowth:
		w.atFirstRun = cmp.Or(w.atFirstRun, w.atOpen)
		w.base = w.recentOwnMemory()
	case w.base != nil && w.runs <= maxRunsRead:
		w.afterRuns = append(w.afterRuns, w.readOwnMemory().riseSince(w.base))
	}
}

func (w *scopeWatch) Growth() int64 { return 0 }

func (w *scopeWatch) Wait() (fault error) {
	w.CatchUp()
	contexts := w.ledger.Contexts(w.scope)
	if w.missedDetails() {
		contexts = w.liveContexts()
	}
	w.notWaited, fault = w.wait(contexts)
	if fault == nil {
		w.unconfirmed += w.confirm(w.scope, w.notWaited == nil)
	}
	return fault
}

func (w *scopeWatch) Left() (bool, uint64) {
	w.CatchUp()
	w.noticeClosed()
	return w.ledger.Left(w.scope)
}

func (w *scopeWatch) Close(o *outcome.Outcome, judged bool) error {
	w.CatchUp()
	if w.needs.Details {
		defer hook.Details.Lower()
	}
	end := w.audit(true)
	o.SetUsage(w.ledger.Close(w.scope, judged))
	w.addDoubts(o, end)
	o.HookStates = w.hookStates(w.lateSlabs)
	o.NotWaited = w.notWaited
	o.Unreported = doubtUnreported(w.unreported)
	o.Unconfirmed = w.unconfirmed
	w.findOverheads(o)
	w.findProcessGrowth(o, end)
	w.closeFootprint(o)
	return nil
}

// addDoubts degrades the figures that the trace may have got wrong.
func (w *scopeWatch) addDoubts(o *outcome.Outcome, end *audit) {
	if o.Doubt == nil { // or that says more exactly what was missed
		o.DegradeAll(outcome.AtLeast, end.unexplained(w.atOpen))
	}
	why := w.doubt()
	if why.Is(doubt.NoContext) {
		o.DegradeAll(outcome.AtLeast, why) // the blocks of a Pool need none
	} else {
		o.DegradeAll(outcome.Unknown, why)
	}
	if w.expectsCopy(w.scope) {
		o.Degrade(outcome.AtLeast, doubt.Of(doubt.Queued), outcome.Copied)
	}
	o.Degrade(outcome.AtLeast, doubtUnreported(w.unreportedCopies), outcome.Copied)
}

func doubtUnreported(functions []string) *doubt.Doubt {
	if len(functions) == 0 {
		return nil
	}
	return &doubt.Doubt{Cause: doubt.Unreported, Names: functions}
}
