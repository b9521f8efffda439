package render

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

const simulatedNote = "measured on the simulated device, which runs no kernel"

// SimulatedMark is what keeps the simulator's figures from being taken for a GPU's. It is "" for a GPU.
func SimulatedMark(simulated bool) string {
	if simulated {
		return " (simulated)"
	}
	return ""
}

// Notes says what is no failure but explains where memory went.
func Notes(v *verdict.Verdict) []string {
	if v.Outcome.Simulated {
		return append(notesOn(v), simulatedNote)
	}
	return notesOn(v)
}

// Warnings is the notes that may point to a fault. CheckMain and FailEachAlloc give no others when they pass.
func Warnings(v *verdict.Verdict) []string {
	n := &noteList{verdict: v, outcome: v.Outcome}
	n.headroom()
	n.filledRoom()
	n.driverMisuses()
	n.overhead()
	return n.texts
}

// Misuses is the notes on frees that the driver refused, and on contexts that took memory with them.
func Misuses(o *outcome.Outcome) []string {
	n := &noteList{verdict: &verdict.Verdict{}, outcome: o}
	n.driverMisuses()
	return n.texts
}

// Limitations is the notes on what this process cannot measure as well as another could.
func Limitations(o *outcome.Outcome) []string {
	n := &noteList{outcome: o}
	n.gaugeMode()
	n.caveats()
	return n.texts
}

// Log joins notes into one message.
func Log(notes []string) string { return "gpumem: " + strings.Join(notes, "\n  ") }

// noteList collects the notes on a verdict. Each method adds those on one subject, if there are any.
type noteList struct {
	verdict *verdict.Verdict
	outcome *outcome.Outcome
	texts   []string
}

func (n *noteList) add(texts ...string) { n.texts = append(n.texts, texts...) }

func (n *noteList) addf(format string, args ...any) { n.add(fmt.Sprintf(format, args...)) }

// notesOn is the notes that both a pass and a failure show.
func notesOn(v *verdict.Verdict) []string {
	n := &noteList{verdict: v, outcome: v.Outcome}
	n.baseline()
	n.gaugeMode()
	n.finalizers()
	n.injection()
	n.headroom()
	n.filledRoom()
	n.driverMisuses()
	n.warmUp()
	n.overhead()
	n.leftOut()
	n.driver()
	n.traffic()
	n.uncheckedHeap()
	n.copies()
	n.processGrowth()
	n.caveats()
	return n.texts
}

func (n *noteList) gaugeMode() {
	if g := n.outcome.Gauge; g != nil {
		n.addf("gauge mode: measured with %s, in steps of %s; for exact bytes and lines: %s",
			cmp.Or(g.Counter, "counters"), Bytes(g.Step), Doubt(g.Fallback))
	}
}

func (n *noteList) finalizers() {
	v := n.verdict
	if len(v.Finalized) == 0 || v.Asks(outcome.Finalized) {
		return
	}
	var places []string
	for _, s := range v.Finalized {
		if place := Where(s.Site); !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	n.addf("%s was freed only by a finalizer (%s); ExplicitFree() makes that a failure",
		finalizedAmount(v.Finalized), List(places))
}

func (n *noteList) injection() {
	if in := n.outcome.Injection; in != nil && in.Site != nil {
		n.addf("the allocation that failed: %s", stackOnOneLine(in.Site))
	}
}

func (n *noteList) leftOut() {
	left := n.outcome.LeftOut
	if left == (ledger.Tally{}) {
		return
	}
	memory := Allocations(left.Allocated)
	if left.Pinned > 0 {
		memory += ", " + Bytes(left.Pinned) + " pinned"
	}
	n.addf("left out %s, and %s of copies, from goroutines or threads that this check did not start; "+
		"if they work for it, run its jobs under pprof.Do with gpumemtest.Context(t)", memory, Bytes(left.Copied))
}

// driver notes what CUDA took for itself.
func (n *noteList) driver() {
	o := n.outcome
	for _, device := range o.Primaries {
		size := "a size that NVML does not give here"
		if bytes := o.PrimarySize[device]; bytes > 0 {
			size = "about " + About(bytes)
		}
		n.keptf("CUDA started device %d's primary context, of %s", device, size)
	}
	for _, s := range o.Stacks {
		n.keptf("launching %s made the driver grow each thread's stack from %s to %s, "+
			"which takes about %s until the limit is lowered",
			cmp.Or(kernelNames(s.Kernel), "a kernel"), Bytes(s.From), Bytes(s.To), About(s.Bytes))
	}
	if o.IdleInPools > 0 {
		n.keptf("the driver's pools hold %s idle for reuse, which Reclaim gives back", Bytes(o.IdleInPools))
	}
}

func (n *noteList) traffic() {
	for _, k := range n.outcome.Kernels {
		if moved, ok := n.outcome.Traffic[k.Kernel]; ok {
			n.addf("%s read %s from DRAM and wrote %s, in %s",
				kernelNames(k.Name), About(moved.Read), About(moved.Written), Count(k.Launches, "launch"))
		}
	}
}

func (n *noteList) uncheckedHeap() {
	var users []string
	for _, k := range n.outcome.Kernels {
		if k.Heap == ledger.UsesHeap {
			users = append(users, k.Name)
		}
	}
	if len(users) > 0 && !n.verdict.Asks(outcome.HeapLeaks) {
		n.addf("%s can use the in-kernel heap, which was not checked; DeviceHeap() checks it", kernelNames(users...))
	}
}

// copies notes a doubt that no limit depends on. With MaxCopied, the verdict has it.
func (n *noteList) copies() {
	if why := n.outcome.CopyDoubt; why != nil && !n.verdict.Asks(outcome.Copied) {
		n.addf("the counts of copies and launches may be wrong: %s", Doubt(why))
	}
}

// caveats notes what went wrong in measuring without costing the check its verdict.
func (n *noteList) caveats() {
	o := n.outcome
	if o.Unconfirmed > 0 {
		n.addf("the driver no longer had %s that gpumem had not seen freed; please report that as a bug in gpumem",
			Count(o.Unconfirmed, "allocation"))
	}
	if o.Unreported != nil {
		n.add(Doubt(o.Unreported))
	}
	if o.NotWaited != nil {
		n.addf("a kernel's error may show only later: %s", Doubt(o.NotWaited))
	}
	if o.GraceWasCut {
		n.addf("it waited only %v for late frees, since Go gives a fuzzing process a second to exit", outcome.WorkerGrace)
	}
	if o.Pending != nil {
		n.add(Doubt(o.Pending))
	}
	for _, a := range o.Broken {
		if a.Cost != "" {
			n.add(Broken(a))
		}
	}
}

// Broken says which of gpumem's assumptions about Go does not hold, and what that costs.
func Broken(a *goruntime.Assumption) string {
	return fmt.Sprintf("gpumem relies on %s, which %s has changed, so %s; update gpumem, or use an earlier Go",
		a.Name, runtime.Version(), cmp.Or(a.Cost, "it is slower"))
}
