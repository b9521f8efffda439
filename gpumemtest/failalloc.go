package gpumemtest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/source"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/stop"
	"github.com/gpumem/gpumem/internal/verdict"
)

const maxDetailed = 10

// FailEachAlloc tests f's out-of-memory paths. It runs f once to count its allocations of
// device and pinned memory, whichever library makes them, then once for each with that one
// failing, and checks every run as Run would. A panic in f fails the test, and the other
// runs go on. Other tests' allocations never fail.
//
// An allocation is known by its line and size, so their order may vary. f must make the same
// ones in each run, at most 1,000, and must not fail the test for
// the errors that it gets. Warmup's runs come once, before the count.
func FailEachAlloc(t testing.TB, f func(), opts ...Option) {
	t.Helper()
	defer measure.KeepThread()()
	s := &sweep{lines: map[string]int{}, t: t, f: f, plan: planFor(t, inFailEachAlloc, opts)}
	if s.warmed = s.plan.Warmup > 0; f == nil {
		stop.Test(t, errNoBlock)
	}
	if err := s.run(); err != nil && s.failures == 0 {
		stop.Test(t, err)
	} else if err != nil {
		t.Error(stop.Explain(err))
	}
}

// sweep is one call of FailEachAlloc.
type sweep struct {
	t        testing.TB
	f        func()
	plan     measure.Plan
	targets  []target
	lines    map[string]int // how many of them each has
	count    int
	warmed   bool
	failures int
	leaked   int64
	doubts   []string
}

// run fails each allocation in turn.
func (s *sweep) run() error {
	s.t.Helper()
	if err := measure.ProveInjection(); err != nil {
		return err
	}
	first, panicked, err := s.try(0, source.Target{})
	if err != nil || panicked || len(first.Faults) > 0 {
		return err
	}
	switch s.count, s.plan.Warmup = first.Injection.Calls, 0; {
	case s.count > outcome.MaxInjected:
		return render.TooManyToFail(s.count, outcome.MaxInjected)
	case s.count == 0 && len(s.doubts) == 0:
		return render.Unavailable(doubt.Of(doubt.NothingToFail))
	}
	// Again, since the block may have made the first context, and only in one is the proof whole.
	if err := measure.ProveInjection(); err != nil {
		return err
	}
	s.addTargets(first.Injection.Before)
	for i := 0; i < len(s.targets); i++ {
		if s.leaked > 0 && measure.FreeMemory() < s.leaked+first.Peak {
			return render.CouldFillDevice(i+1, s.count, s.leaked)
		}
		if done, err := s.fail(i+1, s.targets[i]); done {
			return err
		}
	}
	if s.failures == 0 && len(s.doubts) == 0 {
		s.t.Log(render.FailedEach(s.count, first.Simulated))
	}
	return render.Unmeasured(s.doubts[:min(len(s.doubts), maxDetailed)]...)
}

// target is an allocation to fail: by its size if that is the same in each run, and else by its place among those of its line.
type target struct {
	bySize, byOrder source.Target
	site            *stack.Site
}

// addTargets adds the allocations of a run that no earlier one made.
func (s *sweep) addTargets(made []outcome.Allocation) {
	seen := map[source.Target]int{}
	next := func(t source.Target) source.Target {
		seen[t]++
		t.Nth = seen[t]
		return t
	}
	for _, a := range made {
		line := a.Site.Line()
		t := target{next(source.Target{Line: line, Size: a.Size}), next(source.Target{Line: line, Size: source.AnySize}), a.Site}
		if t.byOrder.Nth > s.lines[line] && len(s.targets) < outcome.MaxInjected {
			s.lines[line]++
			s.targets = append(s.targets, t)
		}
	}
	s.count = len(s.targets)
}

func (s *sweep) fail(nth int, t target) (done bool, err error) {
	s.t.Helper()
	var o *outcome.Outcome
	for _, by := range []source.Target{t.bySize, t.byOrder} {
		if o, _, err = s.try(nth, by); err != nil || len(o.Faults) > 0 {
			return true, err
		}
		if s.addTargets(o.Injection.Before); o.Injection.Site != nil {
			return false, nil
		}
	}
	s.doubt(render.DoubtOf(o, &doubt.Doubt{Cause: doubt.FewerAllocations, Count: int64(s.count), Names: []string{render.Where(t.site)}}))
	return false, nil
}

// try runs the block with its nth allocation failing, or with none for 0, and tells the test.
func (s *sweep) try(nth int, target source.Target) (o *outcome.Outcome, panicked bool, err error) {
	s.t.Helper()
	check, err := measure.Open(s.plan)
	if err != nil {
		return nil, false, err
	}
	defer check.Abandon()
	end := check.Inject(target)
	injection := func() *outcome.Injection {
		in := end()
		in.Nth, in.Of = nth, s.count
		return &in
	}
	defer func() {
		s.t.Helper()
		if in := injection(); o == nil && in.Site != nil {
			s.t.Log(render.EndedTest(in))
		}
	}()
	value, site := panicOf(func() { check.Run(s.f) })
	in := injection()
	o = check.Finish(true)
	o.Injection, o.Warmed = in, s.warmed
	v := verdict.Judge(s.plan.Limits, o)
	s.doubt(append(render.Doubts(v), render.Doubt(in.Doubt))...)
	if s.leaked += v.Leaked; site != nil || len(v.Findings) > 0 {
		s.failures++
	}
	if site != nil {
		s.t.Error(render.Panicked(o, value, site))
	}
	if len(v.Findings) > 0 && s.failures > maxDetailed {
		s.t.Error(render.Headline(v))
	} else if len(v.Findings) > 0 {
		s.t.Error(render.Failure(v))
		draw(s.t, v)
	}
	return o, site != nil, nil
}

func (s *sweep) doubt(texts ...string) {
	for _, text := range texts {
		if text != "" && !slices.Contains(s.doubts, text) {
			s.doubts = append(s.doubts, text)
		}
	}
}

// panicOf returns the value and the place of f's panic, or a nil site.
func panicOf(f func()) (text string, site *stack.Site) {
	defer func() {
		if value := recover(); value != nil {
			text, site = fmt.Sprint(value), stack.Current()
		}
	}()
	f()
	return "", nil
}
