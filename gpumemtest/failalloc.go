package gpumemtest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/stop"
	"github.com/gpumem/gpumem/internal/verdict"
)

const (
	maxInjected = 1000
	maxDetailed = 10
)

// FailEachAlloc tests f's out-of-memory paths. It runs f once to count its allocations of
// device and pinned memory, whichever library makes them, then once for each with that one
// failing, and checks every run as Run would. A panic in f fails the test, and the other
// runs go on. Other tests' allocations never fail.
//
// f must allocate alike in each run, at most 1,000 times, and must not fail the test for
// the errors that it gets. Warmup's runs come once, before the count.
func FailEachAlloc(t testing.TB, f func(), opts ...Option) {
	t.Helper()
	s := &sweep{t: t, f: f, plan: planFor(t, inFailEachAlloc, opts)}
	if f == nil {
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
	count    int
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
	first, panicked, err := s.try(0)
	if err != nil || panicked || len(first.Faults) > 0 {
		return err
	}
	switch s.count, s.plan.Warmup = first.Injection.Calls, 0; {
	case s.count > maxInjected:
		return render.TooManyToFail(s.count, maxInjected)
	case s.count == 0 && len(s.doubts) == 0:
		return render.Unavailable(doubt.Of(doubt.NothingToFail))
	}
	// Again, since the block may have made the first context, and only in one is the proof whole.
	if err := measure.ProveInjection(); err != nil {
		return err
	}
	for nth := 1; nth <= s.count; nth++ {
		if s.leaked > 0 && measure.FreeMemory() < s.leaked+first.Peak {
			return render.CouldFillDevice(nth, s.count, s.leaked)
		}
		if next, _, err := s.try(nth); err != nil || len(next.Faults) > 0 {
			return err
		}
	}
	if s.failures == 0 && len(s.doubts) == 0 {
		s.t.Log(render.FailedEach(s.count, first.Simulated))
	}
	return render.Unmeasured(s.doubts[:min(len(s.doubts), maxDetailed)]...)
}

// try runs the block with its nth allocation failing, or with none for 0, and tells the test.
func (s *sweep) try(nth int) (o *outcome.Outcome, panicked bool, err error) {
	s.t.Helper()
	check, err := measure.Open(s.plan)
	if err != nil {
		return nil, false, err
	}
	defer check.Abandon()
	end := check.Inject(nth)
	injection := func() *outcome.Injection {
		in := end()
		in.Of = s.count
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
	o.Injection = in
	v := verdict.Judge(s.plan.Limits, o)
	s.doubt(v)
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

func (s *sweep) doubt(v *verdict.Verdict) {
	in := v.Outcome.Injection
	if in.Doubt == nil && in.Nth > 0 && in.Site == nil {
		in.Doubt = &doubt.Doubt{Cause: doubt.FewerAllocations, Count: int64(s.count)}
	}
	for _, text := range append(render.Doubts(v), render.Doubt(in.Doubt)) {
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
