package check

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/lastwords"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/verdict"
)

// maxDetailed is the number of failures past which a sweep prints only their headlines, and of doubts
// and of warnings that it prints.
const maxDetailed = 10

// FailEachAlloc runs f once to list its allocations, then once with each of them failing, and checks every run.
func FailEachAlloc(t testing.TB, plan Plan, f func()) {
	t.Helper()
	if f == nil {
		Stop(t, ErrNoBlock)
	}
	lastWords, endLastWords := lastWordsFor(plan)
	defer endLastWords()
	s := &sweep{t: t, f: f, plan: plan, warmed: plan.Warmup > 0, perLine: map[string]int{}, lastWords: lastWords}
	err := s.run()
	switch {
	case err == nil:
	case s.failures == 0:
		Stop(t, err)
	default:
		t.Error(Explain(err))
	}
}

// sweep is one call of FailEachAlloc.
type sweep struct {
	t      testing.TB
	f      func()
	plan   Plan
	warmed bool // the first run had a warm-up; the plan has none after that

	lastWords *lastwords.Words

	targets []target
	perLine map[string]int // how many targets each line has
	count   int            // of the allocations that there are to fail

	failures int
	leaked   int64
	doubts   []string
	warnings []string
}

// proveInjection returns nil if an allocation can be made to fail. It tries that in
// each device's context, so without any it shows only that the source offers it.
func proveInjection() error {
	d, err := Ready()
	if err != nil {
		return err
	}
	if injector, can := d.Source.(outcome.Injector); can {
		return render.Unavailable(injector.ProveInjection())
	}
	return render.Unavailable(&doubt.Doubt{Cause: doubt.NoInjector, Because: d.Fallback})
}

// run fails each allocation in turn.
func (s *sweep) run() error {
	s.t.Helper()
	if err := proveInjection(); err != nil {
		return err
	}
	first, panicked, err := s.try(0, outcome.Target{})
	if err != nil || panicked || len(first.Faults) > 0 {
		return err
	}
	s.count = first.Injection.Calls
	s.plan.Warmup = 0
	switch {
	case s.count > outcome.MaxInjected:
		return render.TooManyToFail(s.count, outcome.MaxInjected)
	case s.count == 0 && len(s.doubts) == 0:
		return render.Unavailable(doubt.Of(doubt.NothingToFail))
	}
	// Again, since the block may have made the first context, and only in one is the proof whole.
	if err := proveInjection(); err != nil {
		return err
	}
	s.addTargets(first.Injection.Before)
	for i := 0; i < len(s.targets); i++ { // a run can add more, on its error path
		if s.leaked > 0 && FreeMemory() < s.leaked+first.Peak {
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

// target is an allocation to fail. It is found by its size if that is
// the same in each run, and else by its place among those of its line.
type target struct {
	bySize, byOrder outcome.Target
	site            *stack.Site
}

// addTargets adds the allocations of a run that no earlier one made.
func (s *sweep) addTargets(made []outcome.Allocation) {
	seen := map[outcome.Target]int{}
	next := func(t outcome.Target) outcome.Target {
		seen[t]++
		t.Nth = seen[t]
		return t
	}
	for _, a := range made {
		line := a.Site.Line()
		t := target{
			bySize:  next(outcome.Target{Line: line, Size: a.Size}),
			byOrder: next(outcome.Target{Line: line, Size: outcome.AnySize}),
			site:    a.Site,
		}
		if t.byOrder.Nth > s.perLine[line] && len(s.targets) < outcome.MaxInjected {
			s.perLine[line]++
			s.targets = append(s.targets, t)
		}
	}
	s.count = len(s.targets)
}

// fail makes one target fail. done says that the sweep cannot go on.
func (s *sweep) fail(nth int, t target) (done bool, err error) {
	s.t.Helper()
	var o *outcome.Outcome
	for _, by := range []outcome.Target{t.bySize, t.byOrder} {
		o, _, err = s.try(nth, by)
		if err != nil || len(o.Faults) > 0 {
			return true, err
		}
		s.addTargets(o.Injection.Before)
		if o.Injection.Site != nil {
			return false, nil
		}
	}
	missed := &doubt.Doubt{Cause: doubt.FewerAllocations, Count: int64(s.count), Names: []string{render.Where(t.site)}}
	s.doubt(render.DoubtOf(o, missed))
	return false, nil
}

// try runs the block with its nth allocation failing, or with none for 0, and tells the test.
func (s *sweep) try(nth int, target outcome.Target) (o *outcome.Outcome, panicked bool, err error) {
	s.t.Helper()
	c, err := Open(s.plan)
	if err != nil {
		return nil, false, err
	}
	defer c.Abandon()
	name, count := s.plan.Name, s.count // onFailure may run on any goroutine
	onFailure := func(a outcome.Allocation) { setLastWords(s.lastWords, render.Injection(name, nth, count, a), a.Site) }
	end := c.device.Source.(outcome.Injector).Inject(c.scope, target, onFailure) // proveInjection has checked
	injection := func() *outcome.Injection {
		in := end()
		in.Nth, in.Of = nth, s.count
		return &in
	}
	defer func() { // the block may end the test
		s.t.Helper()
		if in := injection(); o == nil && in.Site != nil {
			s.t.Log(render.EndedTest(in))
		}
	}()
	value, site := panicOf(func() { c.Run(s.f) })
	in := injection()
	o = c.Finish(true)
	o.Injection, o.Warmed = in, s.warmed
	v := verdict.Judge(s.plan.Limits, o)
	s.doubt(append(render.Doubts(v), render.Doubt(in.Doubt), render.Doubt(c.uninjectedPool()))...)
	s.leaked += v.Leaked
	HandOn(s.t, s.plan, v)
	if site != nil || len(v.Findings) > 0 {
		s.failures++
	}
	if site != nil {
		s.t.Error(render.Panicked(o, value, site))
	}
	switch {
	case len(v.Findings) == 0:
		s.warn(v)
	case s.failures > maxDetailed:
		s.t.Error(render.Headline(v))
	default:
		s.t.Error(render.Failure(v))
		draw(s.t, v)
	}
	return o, site != nil, nil
}

// warn logs the warnings of a run that passed, unless an earlier run had them.
func (s *sweep) warn(v *verdict.Verdict) {
	s.t.Helper()
	for _, text := range render.Warnings(v) {
		if len(s.warnings) < maxDetailed && !slices.Contains(s.warnings, text) {
			s.warnings = append(s.warnings, text)
			s.t.Log(render.InRun(v.Outcome.Injection, text))
		}
	}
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
