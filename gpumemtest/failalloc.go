package gpumemtest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/measure"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/trace"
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
		device.Stop(t, errNoBlock)
	}
	if err := s.run(); err != nil && s.failures == 0 {
		device.Stop(t, err)
	} else if err != nil {
		t.Error(device.Explain(err))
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

// trial is one run of the block.
type trial struct {
	*result
	trace.Injection
	panic string
}

func (s *sweep) run() error {
	s.t.Helper()
	if err := measure.ProveInjection(); err != nil {
		return err
	}
	first, err := s.try(0)
	if err != nil || first.panic != "" || len(first.outcome.Faults) > 0 {
		return err
	}
	switch s.count, s.plan.Warmup = first.Calls, 0; {
	case s.count > maxInjected:
		return fmt.Errorf("the block makes %d allocations, and FailEachAlloc takes at most %d; test a smaller part of it", s.count, maxInjected)
	case s.count == 0 && len(s.doubts) == 0:
		return unmeasured("the block made no allocation that could fail; pass one that allocates from the driver in each run")
	}
	// Again, since the block may have made the first context, and only in one is the proof whole.
	if err := measure.ProveInjection(); err != nil {
		return err
	}
	for nth := 1; nth <= s.count; nth++ {
		if s.leaked > 0 && measure.FreeMemory() < s.leaked+first.outcome.Peak {
			return fmt.Errorf("stopped before allocation %d of %d, since the runs so far leaked %v and more could fill the device; fix those leaks first", nth, s.count, Bytes(s.leaked))
		}
		if next, err := s.try(nth); err != nil || len(next.outcome.Faults) > 0 {
			return err
		}
	}
	if s.failures == 0 && len(s.doubts) == 0 {
		s.t.Logf("gpumem: failed each of %s in turn, and no run broke a limit%s", render.Count(s.count, "allocation"), simulatedMark(first.outcome.Simulated))
	}
	return unmeasured(s.doubts[:min(len(s.doubts), maxDetailed)]...)
}

// try runs the block with its nth allocation failing, or with none for 0, and tells the test.
func (s *sweep) try(nth int) (*trial, error) {
	s.t.Helper()
	session, err := measure.Open(s.plan)
	if err != nil {
		return nil, err
	}
	defer session.Abandon()
	stop := session.Inject(nth)
	tr := &trial{}
	defer func() {
		s.t.Helper()
		if in := stop(); tr.result == nil && in.Site != nil {
			s.t.Logf("gpumem: the block ended the test %s; let it return on such errors", s.circumstance(nth, in.Site))
		}
	}()
	tr.panic = panicOf(func() { session.Run(s.f) })
	tr.Injection = stop()
	outcome := session.Finish(true)
	outcome.Injected = tr.Site
	tr.result = judge(s.plan, outcome)
	s.doubt(nth, tr)
	s.tell(nth, tr)
	return tr, nil
}

func (s *sweep) doubt(nth int, tr *trial) {
	reasons := slices.Clone(tr.Unmeasured)
	switch {
	case tr.Unowned:
		reasons = append(reasons, "some allocations may belong to any of several tests, and were not made to fail; use OwnGoroutines or OnlyStream, or do not run these tests in parallel")
	case tr.Ignored:
		reasons = append(reasons, fmt.Sprintf("the driver let allocation %d succeed although it was made to fail; try another version of CUPTI", nth))
	case nth > 0 && tr.Site == nil:
		reasons = append(reasons, fmt.Sprintf("a later run made fewer allocations than the first, which made %d; make the block allocate alike in each run, or use Warmup(1)", s.count))
	}
	for _, reason := range reasons {
		if !slices.Contains(s.doubts, reason) {
			s.doubts = append(s.doubts, reason)
		}
	}
}

func (s *sweep) tell(nth int, tr *trial) {
	s.t.Helper()
	s.leaked += tr.Leaked
	if tr.Failure == "" && tr.panic == "" {
		return
	}
	s.failures++
	lead := "gpumem: " + s.circumstance(nth, tr.Site) + ", "
	if tr.panic != "" {
		s.t.Error(lead + "the block panicked" + simulatedMark(tr.outcome.Simulated) + ": " + tr.panic + "\n  Check that error, and return it.")
	}
	if tr.Failure == "" {
		return
	}
	tr.Failure = lead + strings.TrimPrefix(tr.Failure, "gpumem: ")
	if s.failures > maxDetailed {
		headline, _, _ := strings.Cut(tr.Failure, "\n")
		s.t.Error(headline)
		return
	}
	s.t.Error(tr.Failure)
	tr.draw(s.t)
}

func (s *sweep) circumstance(nth int, site *stack.Site) string {
	if site == nil {
		return "with no allocation failing"
	}
	return fmt.Sprintf("when allocation %d of %d (%s at %s) failed", nth, s.count, site.API, render.Where(site))
}

// panicOf returns the value and the place of f's panic, or "".
func panicOf(f func()) (text string) {
	defer func() {
		if value := recover(); value != nil {
			text = fmt.Sprintf("%s (at %s)", cmp.Or(fmt.Sprint(value), "no message"), render.Where(stack.Current()))
		}
	}()
	f()
	return ""
}
