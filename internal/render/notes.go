package render

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

const simulatedNote = "measured on the simulated device, which runs no kernel"

func SimulatedMark(simulated bool) string {
	if simulated {
		return " (simulated)"
	}
	return ""
}

// Notes says what is no failure but explains where memory went.
func Notes(v *verdict.Verdict) []string {
	if v.Outcome.Simulated {
		return append(notes(v), simulatedNote)
	}
	return notes(v)
}

func notes(v *verdict.Verdict) (texts []string) {
	o := v.Outcome
	note := func(format string, args ...any) { texts = append(texts, fmt.Sprintf(format, args...)) }
	texts = baselineNotes(v)
	once, harmless := ": a one-time cost, not a leak", "; not a leak"
	if slices.ContainsFunc(v.Findings, func(f verdict.Finding) bool { return f.Kind == verdict.Leak || f.Kind == verdict.Growth }) {
		once, harmless = ", which is not counted above", "; that is not counted above"
	}
	if g := o.Gauge; g != nil {
		note("gauge mode: measured with %s, in steps of %s; for exact bytes and lines: %s", cmp.Or(g.Counter, "counters"), Bytes(g.Step), Doubt(g.Fallback))
	}
	if len(v.Finalized) > 0 && !v.Asks(outcome.Finalized) {
		var places []string
		for _, s := range v.Finalized {
			if place := Where(s.Site); !slices.Contains(places, place) {
				places = append(places, place)
			}
		}
		note("%s was freed only by a finalizer (%s); ExplicitFree() makes that a failure", finalized(v.Finalized), List(places))
	}
	if in := o.Injection; in != nil && in.Site != nil {
		note("the allocation that failed: %s", trail(in.Site))
	}
	// The command words the caches that its second run finds.
	warm := v.Alive.Where(func(h verdict.Holding) bool { return h.Excuse == verdict.WarmUp && !h.LevelledOff })
	if len(warm) > 0 {
		note("warm-up kept %v (%s)%s", Total(warm), Where(warm[0].Site), once)
	}
	if bytes := verdict.Bytes(v.Gauged.WithExcuse(verdict.WarmUp)); bytes > 0 {
		note("warm-up kept %s%s", Bytes(bytes), once)
	}
	for _, library := range append([]*known.Library{nil}, known.Libraries...) {
		own := slices.DeleteFunc(v.Alive.WithExcuse(verdict.Slab, verdict.LibrarysOwn), func(h ledger.Holding) bool { return h.Site.Library != library })
		if len(own) > 0 && library == nil {
			note("a pool took %v for its slabs (%s)"+harmless, Total(own), Where(own[0].Site))
		} else if len(own) > 0 {
			note("%s keeps %v for itself (%s)"+harmless, library.Name, Total(own), Where(own[0].Site))
		}
	}
	if left := o.LeftOut; left != (ledger.Tally{}) {
		note("left out %s, and %s of copies, from goroutines or threads that this check did not start; if they work for it, run its jobs under pprof.Do with gpumemtest.Context(t)",
			Allocations(left.Allocated), Bytes(left.Copied))
	}
	for _, device := range o.Primaries {
		size := "a size that NVML does not give here"
		if bytes := o.PrimarySize[device]; bytes > 0 {
			size = "about " + About(bytes)
		}
		note("CUDA started device %d's primary context, of %s"+harmless, device, size)
	}
	if code := o.LoadedCode; code.Count > 0 {
		note("CUDA loaded %s of code on first use, in %s, and keeps it"+harmless, About(code.Bytes), Count(code.Count, "module"))
	}
	for _, s := range o.Stacks {
		note("launching %s made the driver grow each thread's stack from %s to %s, which takes about %s until the limit is lowered"+harmless,
			cmp.Or(kernelNames(s.Kernel), "a kernel"), Bytes(s.From), Bytes(s.To), About(s.Bytes))
	}
	if o.IdleInPools > 0 {
		note("the driver's pools hold %s idle for reuse, which Reclaim gives back"+harmless, Bytes(o.IdleInPools))
	}
	var heapUsers []string
	for _, k := range o.Kernels {
		if moved, ok := o.Traffic[k.Kernel]; ok {
			note("%s read %s from DRAM and wrote %s, in %s",
				kernelNames(k.Name), About(moved.Read), About(moved.Written), Count(k.Launches, "launch"))
		}
		if k.Heap == ledger.UsesHeap && !v.Asks(outcome.HeapLeaks) {
			heapUsers = append(heapUsers, k.Name)
		}
	}
	if len(heapUsers) > 0 {
		note("%s can use the in-kernel heap, which was not checked; DeviceHeap() checks it", kernelNames(heapUsers...))
	}
	if o.CopyDoubt != nil && !v.Asks(outcome.Copied) {
		note("the counts of copies and launches may be wrong: %s", Doubt(o.CopyDoubt))
	}
	if texts = append(texts, realNotes(v)...); o.Unconfirmed > 0 {
		note("the driver no longer had %s that gpumem had not seen freed; please report that as a bug in gpumem", Count(o.Unconfirmed, "allocation"))
	}
	if o.Unreported != nil {
		note("%s", Doubt(o.Unreported))
	}
	if o.NotWaited != nil {
		note("a kernel's error may show only later: %s", Doubt(o.NotWaited))
	}
	if o.Pending != nil {
		note("%s", Doubt(o.Pending))
	}
	for _, a := range o.Broken {
		if a.Cost != "" {
			note("%s", Broken(a))
		}
	}
	return texts
}

// Broken says which of gpumem's assumptions about Go does not hold, and what that costs.
func Broken(a *goruntime.Assumption) string {
	return fmt.Sprintf("gpumem relies on %s, which %s has changed, so %s; update gpumem, or use an earlier Go",
		a.Name, runtime.Version(), cmp.Or(a.Cost, "it is slower"))
}

func kernelNames(mangled ...string) string {
	var names []string
	for _, name := range mangled {
		names = append(names, Line(Symbol(name)))
	}
	return List(names)
}

var stepNames = [outcome.Steps]string{
	"waiting for the device", "ReclaimWith hooks", "finalizers and cleanups", "ReclaimWith hooks again", "trimming pools and graph memory",
}

// Reclaimed is the log of a call of Reclaim.
func Reclaimed(r outcome.Reclaimed, total int64) string {
	lines := []string{"reclaimed " + Bytes(total)}
	for step, bytes := range r.Bytes {
		lines = append(lines, stepNames[step]+": "+Bytes(bytes))
	}
	if r.Pending != nil {
		lines = append(lines, Doubt(r.Pending))
	}
	if r.Simulated {
		lines = append(lines, simulatedNote)
	}
	return Log(lines)
}
