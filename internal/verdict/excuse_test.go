package verdict

import (
	"slices"
	"testing"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/stack"
)

type facts = ledger.Facts

const fill, step = "model.Fill", "model.Step"

func siteIn(function string) *stack.Site {
	return stack.NewSite("cuMemAlloc", goruntime.Frame{Function: function, File: "model_test.go", Line: 1})
}

func memory(function string, bytes int64, f facts) ledger.Holding {
	return ledger.Holding{Amount: ledger.Amount{Count: 1, Bytes: bytes}, Facts: f, Site: siteIn(function)}
}

func streams(count int) ledger.Holding {
	return ledger.Holding{Amount: ledger.Amount{Count: count}, Kind: ledger.Stream, Site: siteIn(fill)}
}

func leaving(alive ...ledger.Holding) *outcome.Outcome {
	return &outcome.Outcome{Usage: &ledger.Usage{Alive: alive}}
}

type option func(*Limits)

func limits(opts ...option) Limits {
	l := NoLeak()
	for _, apply := range opts {
		apply(&l)
	}
	return l
}

func most(f outcome.Figure, n int64) option { return func(l *Limits) { l.Max[f] = n } }
func ignoring(l *Limits)                    { l.Ignore = []string{fill} }
func ignoringHandles(l *Limits)             { l.IgnoreHandles = []string{fill} }
func recording(l *Limits)                   { l.Recording = true }

// recorded is a record of fill's leaks.
func recorded(allocs, bytes, handles int64) option {
	return func(l *Limits) {
		l.Recorded = baseline.Figures{
			{Name: baseline.LeakedAllocs, Function: fill}:  allocs,
			{Name: baseline.LeakedBytes, Function: fill}:   bytes,
			{Name: baseline.LeakedHandles, Function: fill}: handles,
		}
	}
}

// result is a verdict in a word.
func result(v *Verdict) string {
	switch {
	case len(v.Findings) > 0:
		return "fails"
	case len(v.Doubts) > 0:
		return "doubt"
	}
	return "passes"
}

func TestEachHoldingGetsOneExcuse(t *testing.T) {
	plain := memory(fill, 8, facts{})
	shared := memory(fill, 8, facts{Shared: true})
	pinnedSlab := memory(fill, 8, facts{Use: known.PinnedSlab})
	warmPinnedSlab := memory(fill, 8, facts{Use: known.PinnedSlab, Warm: true})
	warmLibrarys := memory(fill, 8, facts{Use: known.Kept, Warm: true})
	inAnothersWarmup := memory(fill, 8, facts{InAnothersWarmup: true})
	for name, c := range map[string]struct {
		holding ledger.Holding
		limits  Limits
		excuse  Excuse
		effect  Effect
		result  string
	}{
		"nothing is known of it":   {plain, limits(), None, Leaked, "fails"},
		"its context has ended":    {memory(fill, 8, facts{TornDown: true}), limits(), None, Leaked, "fails"},
		"a tensor":                 {memory(fill, 8, facts{Use: known.Tensor}), limits(), None, Leaked, "fails"},
		"MaxLeak is no excuse":     {plain, limits(most(outcome.Leaks, 8)), None, Leaked, "passes"},
		"a byte over MaxLeak":      {plain, limits(most(outcome.Leaks, 7)), None, Leaked, "fails"},
		"a handle under MaxLeak":   {streams(1), limits(most(outcome.Leaks, 8)), None, Leaked, "fails"},
		"a warm-up's":              {memory(fill, 8, facts{Warm: true}), limits(), WarmUp, Kept, "passes"},
		"a slab":                   {memory(fill, 8, facts{Use: known.Slab}), limits(), Slab, Kept, "passes"},
		"a new pinned slab":        {pinnedSlab, limits(), Slab, InDoubt, "doubt"},
		"a warm pinned slab":       {warmPinnedSlab, limits(), Slab, Kept, "passes"},
		"an ignored pinned slab":   {pinnedSlab, limits(ignoring), Slab, Kept, "passes"},
		"a library's, though warm": {warmLibrarys, limits(), LibrarysOwn, Kept, "passes"},

		"ignored":                    {plain, limits(ignoring), Ignored, Permitted, "passes"},
		"another function is":        {memory(step, 8, facts{}), limits(ignoring), None, Leaked, "fails"},
		"an ignored handle":          {streams(1), limits(ignoringHandles), Ignored, Permitted, "passes"},
		"bytes under IgnoreHandles":  {plain, limits(ignoringHandles), None, Leaked, "fails"},
		"shared":                     {shared, limits(), MaybeAnothers, InDoubt, "doubt"},
		"perhaps another's cache":    {inAnothersWarmup, limits(), MaybeAnothers, InDoubt, "doubt"},
		"shared, and within MaxLeak": {shared, limits(most(outcome.Leaks, 8)), MaybeAnothers, InDoubt, "passes"},
		"shared, and ignored":        {shared, limits(ignoring), Ignored, Permitted, "passes"},
		"shared, and so not known":   {shared, limits(recording), MaybeAnothers, InDoubt, "doubt"},

		"as recorded":              {plain, limits(recorded(1, 8, 0)), Known, Permitted, "passes"},
		"more bytes than recorded": {plain, limits(recorded(1, 7, 0)), Known, Leaked, "fails"},
		"more allocations":         {plain, limits(recorded(0, 8, 0)), Known, Leaked, "fails"},
		"as many handles":          {streams(2), limits(recorded(0, 0, 2)), Known, Permitted, "passes"},
		"more handles":             {streams(3), limits(recorded(9, 9, 2)), Known, Leaked, "fails"},
		"another function's":       {memory(step, 8, facts{}), limits(recorded(1, 8, 0)), Known, Leaked, "fails"},
		"being recorded":           {plain, limits(recorded(0, 0, 0), recording), Known, Permitted, "passes"},
	} {
		v := Judge(c.limits, leaving(c.holding))
		if got := v.Alive[0]; got.Excuse != c.excuse || got.Effect != c.effect || result(v) != c.result {
			t.Errorf("%s: excuse %d, effect %d, %s; want %d, %d, %s",
				name, got.Excuse, got.Effect, result(v), c.excuse, c.effect, c.result)
		}
	}
}

func TestWhatWentWithItsContextIsNotKept(t *testing.T) {
	v := Judge(limits(), leaving(
		memory(fill, 8, facts{Warm: true, TornDown: true}),
		memory(fill, 8, facts{Use: known.PinnedSlab, TornDown: true})))
	if len(v.Alive) > 0 || result(v) != "passes" {
		t.Errorf("it %s, with %+v", result(v), v.Alive)
	}
}

func TestLeaksAddUpAcrossHoldings(t *testing.T) {
	own, shared := memory(fill, 5, facts{}), memory(step, 5, facts{Shared: true})
	for name, c := range map[string]struct {
		*outcome.Outcome
		Limits
		want string
	}{
		"two of its own":      {leaving(own, own), limits(most(outcome.Leaks, 9)), "fails"},
		"one may be its own":  {leaving(own, shared), limits(most(outcome.Leaks, 9)), "doubt"},
		"both are within":     {leaving(own, shared), limits(most(outcome.Leaks, 10)), "passes"},
		"a function's record": {leaving(own, own), limits(recorded(2, 9, 0)), "fails"},
	} {
		if got := result(Judge(c.Limits, c.Outcome)); got != c.want {
			t.Errorf("%s: it %s", name, got)
		}
	}
}

func TestSharedWorkThatIsNotListedIsADoubt(t *testing.T) {
	o := leaving(memory(fill, 8, facts{Shared: true}))
	o.MoreShared = true
	if v := Judge(limits(ignoring), o); result(v) != "doubt" || len(v.Doubts[0].Alive) != 1 {
		t.Errorf("it %s, with %+v", result(v), v.Doubts)
	}
}

func TestLeakIsAFindingUnlessTheLedgerCannotBeTrusted(t *testing.T) {
	for precision, want := range map[outcome.Precision]string{outcome.AtLeast: "fails", outcome.Unknown: "doubt"} {
		o := leaving(memory(fill, 8, facts{}))
		o.DegradeAll(precision, doubt.Of(doubt.QueueFull))
		if got := result(Judge(limits(), o)); got != want {
			t.Errorf("with precision %d it %s", precision, got)
		}
	}
}

func TestOnlyThePartOfTheGaugeWithoutAnExcuseIsGrowth(t *testing.T) {
	const stepBytes = 4
	for name, c := range map[string]struct {
		rest int64
		Limits
		want string
	}{
		"no more than is excused": {0, limits(), "passes"},
		"more":                    {4, limits(), "fails"},
		"it may be ignored":       {4, limits(ignoring), "doubt"},
		"a record excuses none":   {4, limits(recorded(9, 9, 9)), "fails"},
		"well within MaxLeak":     {4, limits(most(outcome.Leaks, 8)), "passes"},
		"within a step of it":     {8, limits(most(outcome.Leaks, 9)), "doubt"},
		"well past it":            {12, limits(most(outcome.Leaks, 8)), "fails"},
	} {
		o := leaving()
		o.Gauge = &outcome.Gauge{Step: stepBytes, Parts: []ledger.Holding{
			{Amount: ledger.Amount{Bytes: 100}, Facts: facts{Warm: true}},
			{Amount: ledger.Amount{Bytes: 100}, Facts: facts{Use: known.Slab}},
			{Amount: ledger.Amount{Bytes: c.rest}},
		}}
		if got := result(Judge(c.Limits, o)); got != c.want {
			t.Errorf("%s: it %s", name, got)
		}
	}
}

func TestCounterMayGrowByExactlyTheNewWorkspaces(t *testing.T) {
	fresh, warm := memory(fill, 8, facts{Use: known.Kept}), memory(fill, 1, facts{Use: known.Kept, Warm: true})
	fresh.Site.Uses.Workspace, warm.Site.Uses.Workspace = true, true
	for grown, want := range map[int64]string{-1: "passes", 0: "passes", 7: "fails", 8: "passes", 9: "fails"} {
		o := leaving(fresh, warm)
		o.Counters = []outcome.Counter{{Before: 100, After: 100 + grown}}
		if got := result(Judge(limits(recorded(9, 9, 9), ignoring), o)); got != want {
			t.Errorf("a counter that grew by %d %s", grown, got)
		}
	}
}

func TestSuspectsAreWhatOnlyTheUserCanExcuse(t *testing.T) {
	suspects := Suspects(leaving(
		memory(fill, 1, facts{Warm: true}), memory(fill, 2, facts{}), memory(fill, 4, facts{Shared: true}),
	).Usage)
	if got := Bytes(suspects); got != 2 {
		t.Errorf("they hold %d B", got)
	}
}

func TestBudgetIsBrokenOnlyByWhatIsCertain(t *testing.T) {
	why := doubt.Of(doubt.Strays)
	for name, c := range map[string]struct {
		outcome.Value
		want string
	}{
		"at the limit":         {outcome.Value{N: 10, Most: 10}, "passes"},
		"past it":              {outcome.Value{N: 11, Most: 11}, "fails"},
		"at least past it":     {outcome.Value{N: 11, Most: 20, Precision: outcome.AtLeast, Doubt: why}, "fails"},
		"perhaps past it":      {outcome.Value{N: 1, Most: 11, Precision: outcome.AtLeast, Doubt: why}, "doubt"},
		"at most at the limit": {outcome.Value{N: 1, Most: 10, Precision: outcome.AtLeast, Doubt: why}, "passes"},
		"unknown, and too high": {
			outcome.Value{N: 11, Most: outcome.Unbounded, Precision: outcome.Unknown, Doubt: why}, "doubt",
		},
	} {
		for _, b := range Budgets {
			o := leaving()
			o.Figures[b.Figure] = c.Value
			if got := result(Judge(limits(most(b.Figure, 10)), o)); got != c.want {
				t.Errorf("figure %d, %s: it %s", b.Figure, name, got)
			}
			if got := result(Judge(limits(), o)); got != "passes" {
				t.Errorf("figure %d, %s: without a limit it %s", b.Figure, name, got)
			}
		}
	}
}

func TestBaselineHoldsEachTotalAndSaysWhatShrank(t *testing.T) {
	peak := baseline.Key{Name: baseline.Peak}
	judge := func(now int64, record baseline.Figures, why *doubt.Doubt) *Verdict {
		o := leaving()
		o.Figures[outcome.Peak] = outcome.Value{N: now, Most: now}
		o.Degrade(outcome.AtLeast, why, outcome.Peak)
		return Judge(limits(func(l *Limits) { l.Baseline, l.Recorded = true, record }), o)
	}
	record, why := baseline.Figures{peak: 10}, doubt.Of(doubt.Strays)
	if v := judge(10, record, nil); result(v) != "passes" || v.Shrunk() != nil {
		t.Errorf("the same figure %s, and %v shrank", result(v), v.Shrunk())
	}
	if !judge(11, record, nil).Has(OverBaseline) || !judge(10, nil, nil).Has(NoBaseline) {
		t.Error("growth, or a missing record, is no finding")
	}
	if v := judge(9, record, nil); result(v) != "passes" || !slices.Equal(v.Shrunk(), []baseline.Key{peak}) {
		t.Errorf("a lower figure %s, and %v shrank", result(v), v.Shrunk())
	}
	if v := judge(9, record, why); result(v) != "doubt" || v.Shrunk() != nil || v.IsExact() {
		t.Errorf("a lower bound %s, and %v shrank", result(v), v.Shrunk())
	}
}

func TestOptionsAndRecordsPermitSharedWork(t *testing.T) {
	h := memory(fill, 8, facts{Shared: true})
	for name, c := range map[string]struct {
		Limits
		want bool
	}{
		"no option":        {limits(), false},
		"ignored":          {limits(ignoring), true},
		"being recorded":   {limits(recording), true},
		"as recorded":      {limits(recorded(1, 8, 0)), true},
		"past its record":  {limits(recorded(1, 7, 0)), false},
		"only its handles": {limits(ignoringHandles), false},
	} {
		if got := c.Permits(&h); got != c.want {
			t.Errorf("%s: it is %t", name, got)
		}
	}
}
