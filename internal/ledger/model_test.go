package ledger

import (
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

func TestMain(m *testing.M) {
	// The flags -rapid.seed=0 and -rapid.checks explore further.
	defaults := map[string]string{
		"rapid.seed":       "1",
		"rapid.checks":     "500",
		"rapid.steps":      "80",
		"rapid.nofailfile": "true",
	}
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// The model keeps every record for good, and counts afresh whenever it needs a figure.

type record struct {
	kind        Kind
	id, context uintptr
	size        int64
	freed, torn bool
	counted     []*block // those whose budgets it is in
	judges      []*block // the one that judges it, or those that are in doubt over it
	doubted     bool
}

type block struct {
	scope    *Scope
	noStrays bool // it takes no strays
	runs     []Amount
	peak     int64
	pinned   int64

	pinnedPeak int64
}

type model struct {
	ledger  *Ledger
	tick    uint64
	tests   [3][]*block // the open blocks of each test's goroutine, innermost last
	records []*record
}

const worker = 3

var site = stack.NewSite("cuTest")

func whoIs(goroutine int) stack.Who {
	if goroutine == worker {
		return stack.Who{Goroutine: 99, NotCurrent: true}
	}
	return stack.Who{Goroutine: uint64(goroutine + 1), Root: goruntime.TestRoot, NotCurrent: true}
}

func (m *model) call(goroutine int, context uintptr) *Call {
	m.tick++
	return &Call{Who: whoIs(goroutine), Site: site, Context: context, Tick: m.tick}
}

func (m *model) live(kind Kind, id uintptr) *record {
	for _, r := range m.records {
		if r.id == id && r.kind.IsHandle() == kind.IsHandle() && !r.freed && !r.torn {
			return r
		}
	}
	return nil
}

func (m *model) owners(goroutine int) (counted, judges []*block) {
	if goroutine != worker {
		counted = slices.Clone(m.tests[goroutine])
		return counted, slices.Clone(counted[max(len(counted)-1, 0):])
	}
	busy := slices.DeleteFunc(slices.Clone(m.tests[:]), func(open []*block) bool { return len(open) == 0 })
	judges = slices.DeleteFunc(slices.Concat(busy...), func(b *block) bool { return b.noStrays })
	if len(busy) > 1 || len(judges) == 0 {
		return nil, judges
	}
	strayOwner := judges[len(judges)-1]
	return slices.Clone(busy[0][:slices.Index(busy[0], strayOwner)+1]), []*block{strayOwner}
}

func (m *model) alloc(t *rapid.T) {
	r := &record{
		kind: rapid.SampledFrom([]Kind{Plain, Pooled, Pinned, Event}).Draw(t, "kind"),
		id:   rapid.UintptrRange(1, 6).Draw(t, "id") << 12, context: rapid.UintptrRange(1, 2).Draw(t, "context"),
	}
	if !r.kind.IsHandle() {
		r.size = rapid.Int64Range(1, 1000).Draw(t, "size")
	}
	// If the id is taken, another thread's free of it has begun, and returns only after this call.
	if old := m.live(r.kind, r.id); old != nil {
		old.freed = true
		defer m.ledger.Free(old.kind, old.id, m.tick, goruntime.OtherRoot)
	}
	goroutine := rapid.IntRange(0, worker).Draw(t, "goroutine")
	r.counted, r.judges = m.owners(goroutine)
	r.doubted = r.counted == nil
	m.records = append(m.records, r)
	m.ledger.Alloc(m.call(goroutine, r.context), r.kind, r.id, r.size)
	for _, b := range r.counted {
		if r.kind.OnDevice() {
			b.runs[len(b.runs)-1].add(r.size)
		} else {
			b.pinned += r.size
		}
		inPeak := func(r *record) bool { return r.kind.OnDevice() && !r.torn && slices.Contains(r.counted, b) }
		b.peak = max(b.peak, m.sum(inPeak).Bytes)
		inPinnedPeak := func(r *record) bool { return r.kind == Pinned && !r.torn && slices.Contains(r.counted, b) }
		b.pinnedPeak = max(b.pinnedPeak, m.sum(inPinnedPeak).Bytes)
	}
}

func (m *model) sum(include func(*record) bool) (a Amount) {
	for _, r := range m.records {
		if !r.freed && include(r) {
			a.add(r.size)
		}
	}
	return a
}

func (m *model) free(t *rapid.T) {
	kind, id := rapid.SampledFrom([]Kind{Plain, Event}).Draw(t, "kind"), rapid.UintptrRange(1, 7).Draw(t, "id")<<12
	if rapid.IntRange(0, 4).Draw(t, "failure") == 4 {
		m.ledger.FreeFailed(m.call(worker, 1), kind, id, 1)
		return
	}
	if r := m.live(kind, id); r != nil {
		r.freed = true
	}
	m.ledger.Free(kind, id, m.tick, goruntime.OtherRoot)
}

func (m *model) teardown(t *rapid.T) {
	context := rapid.UintptrRange(1, 2).Draw(t, "context")
	for _, r := range m.records {
		if r.context == context && r.kind != Pooled {
			r.freed, r.torn = r.freed || r.kind.IsHandle(), true
		}
	}
	m.ledger.Teardown(&Call{Who: whoIs(0), Context: context})
}

func (m *model) open(t *rapid.T) {
	goroutine := rapid.IntRange(0, 2).Draw(t, "goroutine")
	b := &block{noStrays: rapid.Bool().Draw(t, "noStrays"), runs: []Amount{{}}}
	b.scope = m.ledger.Open(whoIs(goroutine), Config{OwnGoroutines: b.noStrays})
	m.ledger.NextRun(b.scope)
	m.tests[goroutine] = append(m.tests[goroutine], b)
}

func (m *model) innermost(t *rapid.T) (goroutine int, b *block) {
	goroutine = rapid.IntRange(0, 2).Draw(t, "goroutine")
	if len(m.tests[goroutine]) == 0 {
		t.Skip("nothing is open there")
	}
	return goroutine, m.tests[goroutine][len(m.tests[goroutine])-1]
}

func (m *model) nextRun(t *rapid.T) {
	_, b := m.innermost(t)
	b.runs = append(b.runs, Amount{})
	m.ledger.NextRun(b.scope)
}

func (m *model) close(t *rapid.T) {
	goroutine, b := m.innermost(t)
	judged, outer := rapid.Bool().Draw(t, "judged"), m.tests[goroutine][:len(m.tests[goroutine])-1]
	m.tests[goroutine] = outer

	type figures struct {
		total, worst, survivors, doubted Amount
		peak, pinned, pinnedPeak         int64
	}
	want := figures{
		survivors: m.sum(func(r *record) bool { return !r.doubted && slices.Contains(r.judges, b) }),
		doubted:   m.sum(func(r *record) bool { return r.doubted && slices.Contains(r.judges, b) }),
		peak:      b.peak, pinned: b.pinned, pinnedPeak: b.pinnedPeak,
	}
	for _, run := range b.runs {
		want.total = want.total.Plus(run)
		want.worst = Amount{max(want.worst.Count, run.Count), max(want.worst.Bytes, run.Bytes)}
	}
	r := m.ledger.Close(b.scope, judged)
	own := slices.DeleteFunc(slices.Clone(r.Alive), func(h Holding) bool { return h.Shared })
	shared := slices.DeleteFunc(r.Alive, func(h Holding) bool { return !h.Shared })
	got := figures{r.Total.Allocated, r.Worst.Allocated, total(own), total(shared), r.Peak, r.Pinned, r.PinnedPeak}
	if got != want {
		t.Fatalf("the ledger has %+v, the model %+v", got, want)
	}
	var atPeak, atPinnedPeak int64
	for _, use := range r.Sites {
		atPeak += use.AtPeak.Bytes
		atPinnedPeak += use.AtPinnedPeak.Bytes
	}
	if atPeak != r.Peak || atPinnedPeak != r.PinnedPeak {
		t.Fatalf("the sites held %d and %d at peaks of %d and %d", atPeak, atPinnedPeak, r.Peak, r.PinnedPeak)
	}
	for _, r := range m.records {
		if i := slices.Index(r.judges, b); i >= 0 {
			r.judges = slices.Delete(r.judges, i, i+1)
			if !r.doubted && !judged && len(outer) > 0 {
				r.judges = []*block{outer[len(outer)-1]}
			}
		}
	}
}

func total(holdings []Holding) (a Amount) {
	for _, h := range holdings {
		a = a.Plus(h.Amount)
	}
	return a
}

func (m *model) compareLive(t *rapid.T) {
	if got, want := total(m.ledger.Live()), m.sum(func(r *record) bool { return !r.torn }); got != want {
		t.Fatalf("the ledger holds %+v, the model %+v", got, want)
	}
	direct := func(r *record) bool { return !r.torn && r.kind == Plain }
	if got, want := m.ledger.Held(0).Direct, m.sum(direct); got != want.Bytes {
		t.Fatalf("the ledger holds %d outside pools, the model %+v", got, want)
	}
}

func TestLedgerAgreesWithANaiveModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{ledger: New()}
		t.Repeat(map[string]func(*rapid.T){
			"alloc": m.alloc, "alloc again": m.alloc, "free": m.free, "teardown": m.teardown,
			"open": m.open, "next run": m.nextRun, "close": m.close, "": m.compareLive,
		})
	})
}
