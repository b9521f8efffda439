package verdict

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
)

// sum is holdings added up.
type sum struct {
	memory  ledger.Amount
	handles map[ledger.Kind]int
	devices map[int]bool
}

func total(holdings []ledger.Holding) sum {
	if len(holdings) == 0 {
		return sum{}
	}
	s := sum{handles: map[ledger.Kind]int{}, devices: map[int]bool{}}
	for _, h := range holdings {
		s.devices[h.Device] = true
		switch {
		case h.Kind == ledger.Library:
			s.handles[ledger.Module] += h.Count
		case h.Kind.IsHandle():
			s.handles[h.Kind] += h.Count
		default:
			s.memory = s.memory.Plus(h.Amount)
		}
	}
	return s
}

func (s sum) String() string {
	var parts []string
	if s.memory.Count > 0 {
		parts = append(parts, allocations(s.memory))
	}
	for _, kind := range slices.Sorted(maps.Keys(s.handles)) {
		parts = append(parts, render.Count(s.handles[kind], kind.String()))
	}
	return render.List(parts)
}

func (j *judge) ignored(h ledger.Holding) bool {
	return slices.ContainsFunc(j.limits.Ignore, h.Site.Has)
}

func (j *judge) leaks() {
	j.Leaks = slices.DeleteFunc(slices.Clone(j.Survivors), j.ignored)
	leaked := total(j.Leaks)
	j.Leaked = leaked.memory.Bytes
	if j.limits.OnlyCounts {
		return
	}
	if j.Leaked > j.limits.Leak || len(leaked.handles) > 0 {
		headline := "leaked " + leaked.String() + j.on(leaked.devices)
		if j.limits.Leak > 0 && j.Leaked > j.limits.Leak {
			headline += "; MaxLeak is " + render.Bytes(j.limits.Leak)
		} else if j.limits.Leak > 0 {
			headline += "; MaxLeak permits bytes, never handles"
		}
		var rows []render.Row
		for _, h := range j.Leaks {
			rows = append(rows, j.leakRow(h, len(leaked.devices) > 1))
		}
		j.fail(headline, render.Table(rows), j.leakAdvice())
		return
	}
	doubtful := slices.DeleteFunc(slices.Clone(j.Doubtful), j.ignored)
	if maybe := total(doubtful); j.Leaked+maybe.memory.Bytes > j.limits.Leak || len(maybe.handles) > 0 {
		j.unmeasured("leaks", "%v from %s is still alive and may belong to any of %s; %s",
			maybe, render.Where(doubtful[0].Site), render.List(doubtful[0].Rivals), strayFix)
	}
}

const strayFix = "use OwnGoroutines or OnlyStream, or do not run these tests in parallel"

func (j *judge) leakRow(h ledger.Holding, nameDevice bool) render.Row {
	row := render.Row{Amount: h.Amount, Each: h.Each, API: h.Site.API, Frames: h.Site.Frames()}
	if h.Kind.IsHandle() {
		row.Handle = h.Kind.String()
	}
	remark := func(format string, args ...any) { row.Remarks = append(row.Remarks, fmt.Sprintf(format, args...)) }
	if nameDevice {
		remark("on device %d", h.Device)
	}
	if test := h.Site.TestFunction(); j.WholeSuite && test != "" {
		remark("in %s", render.Function(stack.Frame{Function: test}))
	}
	switch {
	case j.Runs == 1:
	case h.Runs == j.Runs:
		remark("grows every run")
	case h.Runs == 1:
		remark("grew once in %d runs", j.Runs)
	default:
		remark("grew in %d of %d runs", h.Runs, j.Runs)
	}
	if h.Kind == ledger.Graphed {
		remark("allocated by a graph's launch; destroying the graph does not free it")
	}
	if h.TornDown {
		remark("released only by context teardown")
	}
	if f := h.FailedFree; f != nil {
		remark("%s at %s failed with %s", f.Site.API, render.Where(f.Site), j.ErrorName(f.Code))
	}
	switch {
	case h.Claim == ledger.Nobodys:
		remark("a stray that may belong to any of %s", render.List(h.Rivals))
	case h.Claim == ledger.Stray:
		remark("a stray: made on a thread or goroutine that this check did not start")
	case len(h.Rivals) > 0:
		remark("made on a goroutine that this check started, which may also have worked for %s", render.List(h.Rivals))
	}
	return row
}

func (j *judge) leakAdvice() string {
	all := func(is func(ledger.Holding) bool) bool {
		return !slices.ContainsFunc(j.Leaks, func(h ledger.Holding) bool { return !is(h) })
	}
	switch {
	case all(func(h ledger.Holding) bool { return h.FailedFree != nil }):
		return "Fix the call that failed to free it, and check its error."
	case all(func(h ledger.Holding) bool { return h.TornDown }):
		return "Free it before its context ends."
	case j.Injected != nil:
		return "Free it before returning that error."
	case j.WholeSuite:
		return "Free it, or pass IgnoreLeak to CheckMain if it is meant to last."
	case all(func(h ledger.Holding) bool { return h.Claim >= ledger.Stray }):
		return "Free it, use Run with Warmup(1) if it is a cache that fills once, or use OwnGoroutines if it is another test's."
	case j.Runs > 1 && all(func(h ledger.Holding) bool { return h.Runs > 1 }):
		return "Free it: it grows from run to run."
	}
	return "Free it, or use Run with Warmup(1) if it is a cache that fills once."
}

func finalized(use ledger.SiteUse) ledger.Amount { return use.Finalized }

func (j *judge) finalizers() {
	shares := render.Shares(j.Sites, finalized)
	var places []string
	for _, s := range shares {
		j.Finalized += s.Bytes
		if place := render.Where(s.Site); !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	what := render.Bytes(j.Finalized)
	if j.Finalized == 0 {
		what = "a handle"
	}
	switch {
	case len(shares) > 0 && j.limits.ExplicitFree:
		j.fail(what+" was freed only by a finalizer or cleanup, which ExplicitFree forbids", render.SharesTable(shares),
			"Free it when you are done with it: the collector does not know that the device is filling up.")
	case len(shares) > 0:
		j.note("%s was freed only by a finalizer (%s); ExplicitFree() makes that a failure", what, render.List(places))
	case j.MaybeFinalized && j.limits.ExplicitFree:
		j.unmeasured("ExplicitFree", "a finalizer freed a stray that may belong to any of several tests; %s", strayFix)
	}
}
