package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/stack"
)

// The command opens a scope around each top-level test, and judges none of them. At the end of the process it asks
// what remains, and which of those scopes made it.

// recording is the ledger's state for this file.
type recording struct {
	isRecording bool
	tests       []*Scope // those with Config.WholeTest, oldest first
	testByLabel map[string]*Scope
	tornDown    []*entry // they are in no index

	// evicted is what outlived its test and was then freed by the program.
	evicted map[evictedKey]Amount
}

type evictedKey struct {
	test, during *Scope
	site         *stack.Site
	isHandle     bool
	byTest       bool
}

// Record makes the ledger keep what Remains needs, from now on.
func (l *Ledger) Record() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isRecording = true
	l.testByLabel = map[string]*Scope{}
	l.evicted = map[evictedKey]Amount{}
}

// WholeTest returns the scope with Config.WholeTest that is or was around this one, or nil.
func (s *Scope) WholeTest() *Scope { return s.wholeTest }

func (l *Ledger) noteWholeTest(s *Scope) {
	s.wholeTest = s.parent.wholeTest
	if s.config.WholeTest {
		s.wholeTest = s
		l.tests = append(l.tests, s)
		l.testByLabel[s.label] = s
	}
}

// starterOf returns the test whose label a goroutine carries, though that test may have ended. It may return nil.
func (l *Ledger) starterOf(label string) *Scope {
	for label != "" {
		if s := l.testByLabel[label]; s != nil {
			return s
		}
		label = label[:max(0, strings.LastIndexByte(label, '/'))]
	}
	return nil
}

// noteEvicted is for an entry that is being settled.
func (l *Ledger) noteEvicted(e *entry, root goruntime.Root) {
	test := e.origin.wholeTest
	if test == nil || test.isOpen() || root == goruntime.FinalizerRoot || e.isOverhead() {
		return
	}
	key := evictedKey{test, l.tests[len(l.tests)-1], e.site, e.kind.IsHandle(), root == goruntime.TestRoot}
	l.evicted[key] = l.evicted[key].Plus(Amount{1, e.size})
}

// Evicted is memory or handles that outlived a test, and that were then freed by other means than a finalizer.
type Evicted struct {
	Amount
	Test     *Scope
	During   *Scope // the last test to have begun when it was freed
	Site     *stack.Site
	IsHandle bool
	ByTest   bool // a test's own goroutine freed it; another may have done so for a finalizer
}

// Evicted returns all of those so far.
func (l *Ledger) Evicted() (all []Evicted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, amount := range l.evicted {
		all = append(all, Evicted{amount, key.test, key.during, key.site, key.isHandle, key.byTest})
	}
	return all
}

// Remnant is a holding that is still alive, and the tests that may have made it.
type Remnant struct {
	Holding
	Tests   []*Scope // none if it was made outside all tests; with Shared, any of them
	Starter *Scope   // the test that started its goroutine, if that is another; or nil
	Judged  bool     // a check has judged it
}

// Now returns a time on the ledger's clock.
func (l *Ledger) Now() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.clock
}

// Remains returns all that was made after a time and has not been freed, oldest first.
func (l *Ledger) Remains(since uint64) (all []Remnant) {
	type makers struct {
		test, starter *Scope
		sharedBy      string
		judged        bool
	}
	type part struct {
		grouper
		tests []*Scope
	}
	parts := map[makers]*part{}
	l.mu.Lock()
	for e := range l.unfreed {
		if e.seq <= since {
			continue
		}
		tests, isShared := l.testsOf(e)
		key := makers{test: e.origin.wholeTest, starter: e.starter, judged: e.judged}
		if isShared {
			key.sharedBy = labelsOf(tests)
		}
		if parts[key] == nil {
			parts[key] = &part{tests: tests}
		}
		wasWarm := e.warmDepth != noWarmup || e.replaces == e.units()
		facts := Facts{Use: e.use, Warm: wasWarm, Shared: isShared, TornDown: e.tornDown}
		parts[key].add(holdingKey{facts, e.site, l.failedFreeOf(e), e.device, e.kind, e.stray}, e, e.size, 0)
	}
	l.mu.Unlock()

	for key, part := range parts {
		for _, h := range part.holdings() {
			all = append(all, Remnant{Holding: h, Tests: part.tests, Starter: key.starter, Judged: key.judged})
		}
	}
	slices.SortFunc(all, func(a, b Remnant) int { return cmp.Compare(a.First, b.First) })
	return all
}

// unfreed yields the live entries, and those that went only with their context or pool.
func (l *Ledger) unfreed(yield func(*entry) bool) {
	for e := range l.indexed {
		if !yield(e) {
			return
		}
	}
	for _, e := range l.tornDown {
		if !yield(e) {
			return
		}
	}
}

// testsOf returns the tests that an entry may be for.
func (l *Ledger) testsOf(e *entry) (tests []*Scope, isShared bool) {
	test := e.origin.wholeTest
	var mayOwn func(*Scope) bool
	switch {
	case e.shared != nil && (test == nil || e.mayBeAnothers(test)):
		mayOwn = func(s *Scope) bool { return s.mayOwn(e) }
	case test != nil:
		return []*Scope{test}, false
	case e.isOverhead(): // which is put in no group
		mayOwn = func(s *Scope) bool { return s.wasRunning(e.seq) }
	default:
		return nil, false
	}
	for _, s := range l.tests {
		if mayOwn(s) {
			tests = append(tests, s)
		}
	}
	return tests, true
}

func labelsOf(scopes []*Scope) string {
	var labels []byte
	for _, s := range scopes {
		labels = fmt.Append(labels, s.label, " ")
	}
	return string(labels)
}

// EndedBefore returns the tests that had ended by a time, the latest to start first, and at most so many.
func (l *Ledger) EndedBefore(time uint64, most int) (tests []*Scope) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.tests) {
		if !s.isOpen() && s.end < time && len(tests) < most {
			tests = append(tests, s)
		}
	}
	return tests
}
