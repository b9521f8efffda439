package survey

import (
	"flag"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gpumem/gpumem/internal/check"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/stack"
)

// How often a suspect runs.
const (
	leastRuns = 2
	mostRuns  = 8
	quick     = 5 * time.Second // it goes on until its runs after the first have taken this long
	// tellingRuns is how many a slow one gets while it still grows, and one whose peak is in question.
	tellingRuns = ledger.TellingRuns + 1
)

// repeater is the role of a repeat. Package testing's -count calls every test again and
// again, and all return at once but the suspect whose turn it is. So one runs at a time.
type repeater struct {
	own *ownChecks

	mu      sync.Mutex
	waiting []suspect
	current *suspectRuns // nil between suspects

	provisional []provisional
}

// suspectRuns is one suspect's runs so far.
type suspectRuns struct {
	suspect
	repeat
	growth
	own *ownChecks

	since, runBegan, measuredAt uint64 // by the ledger's clock
	firstEnded                  time.Time
	context                     cuda.Context // for the next run
	outcomes                    []*outcome.Outcome
	gauged                      levels
	runners                     int // before its first run
}

func newRepeater() *repeater {
	return &repeater{own: observeOwnChecks(true), waiting: self.order.Suspects}
}

func (*repeater) exit() {}

func (r *repeater) begin(t *testing.T, id testID, mayHold bool) (leaveOut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 || r.waiting[0].Test != id {
		return true
	}
	write(event{Began: &id})
	if r.current == nil {
		r.current = r.start(r.waiting[0])
	}
	s := r.current
	s.AwaitsFrees = s.AwaitsFrees || len(r.waiting) == 1
	plan := r.own.plan(t)
	c, err := s.open(plan)
	if err != nil {
		s.Spoiled = "its repeat could not be measured: " + err.Error()
		r.next()
		return true
	}
	older := goruntime.TakeCensus()
	check.LendContextToAll(s.context)
	release := holdThread(mayHold)
	t.Cleanup(func() {
		if goruntime.Panicking() {
			return // the process is about to die in this test
		}
		defer check.KeepThread()()
		release()
		s.endRun(t, c, older)
		write(event{Ended: &id})
		if s.Spoiled != "" || s.hasRunEnough() {
			s.conclude(plan)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.next()
		}
	})
	c.Begin()
	return false
}

func (r *repeater) start(s suspect) *suspectRuns {
	check.CatchUp()
	r.own.mu.Lock()
	defer r.own.mu.Unlock()
	clear(r.own.settled) // a worker's line is the same for all tests
	return &suspectRuns{
		suspect: s, repeat: repeat{Test: s.Test}, growth: growth{lines: map[growthKey]*lineGrowth{}},
		own: r.own, since: ledger.Process().Now(), context: self.firstContext, runners: countRunners(),
	}
}

// next needs the lock.
func (r *repeater) next() {
	r.current.Runs = r.current.runs
	write(event{Repeated: &r.current.repeat})
	if r.current.Provisional {
		r.provisional = append(r.provisional, r.current.provisionally())
	}
	r.waiting = r.waiting[1:]
	if r.current.Spoiled != "" || r.current.outOfRoom {
		r.waiting = nil // the others get a new process
	}
	r.current = nil
	if len(r.waiting) == 0 {
		r.confirm()
		_ = flag.Set("test.count", "0") // it only saves the empty passes
	}
}

func (s *suspectRuns) open(plan check.Plan) (*check.Check, error) {
	var lines sync.Map // of *stack.Site, since every call of a worker asks
	stack.FindAskers(func(site *stack.Site) bool {
		wanted, known := lines.Load(site)
		if !known {
			wanted = slices.Contains(s.Lines, lineOf(site))
			lines.Store(site, wanted)
		}
		return wanted.(bool)
	})
	s.runBegan = ledger.Process().Now()
	plan.Grace = 0 // conclude waits once, if that could change the verdict
	return check.Open(plan)
}

func (s *suspectRuns) endRun(t *testing.T, c *check.Check, older goruntime.Census) {
	if ctx := check.CurrentContext(); ctx != 0 {
		s.context = ctx
	}
	s.runs++
	wasFinalized := anyFinalized(c)
	awaitGoroutines(older, s.own.options().Grace)
	s.awaitLateWork()
	o := c.Finish(false)
	s.outcomes = append(s.outcomes, o)
	if s.runs == 1 {
		s.firstEnded = time.Now()
	}
	p := peakOf(o, wasFinalized)
	if s.AboutPeak {
		p.explain(t.Name(), o)
	}
	s.Peaks = append(s.Peaks, p)
	s.measureAgain()
	s.gauged = append(s.gauged, s.gaugedLevel(o))
	s.outOfRoom = s.isOutOfRoom()

	leaks := o.Figures[outcome.Leaks]
	mayHaveMadeTheContext := o.Gauge != nil && s.runs == 1 && s.Most > 1
	switch {
	case t.Failed() || len(o.Faults) > 0:
		s.Spoiled = "it failed when it was repeated"
	case t.Skipped() && placeOfSkip() != s.SkippedAt: // what it leaves before its usual skip is judged
		s.Spoiled = skippedInRepeat
	case leaks.Precision == outcome.Unknown && !mayHaveMadeTheContext:
		s.Spoiled = "its repeat could not be measured"
	case countRunners() > s.runners:
		s.Spoiled = "each repeat would leave another process that holds GPU memory"
	}
}

// awaitLateWork waits until one of the suspect's lines has left something more, or for as long as that took in the run.
func (s *suspectRuns) awaitLateWork() {
	if s.Wait == 0 {
		return
	}
	reclaim.Await(s.Wait, func() bool {
		check.CatchUp()
		return slices.ContainsFunc(ledger.Process().Remains(s.runBegan), func(rem ledger.Remnant) bool {
			return slices.Contains(s.Lines, lineOf(rem.Site))
		})
	})
}

func (s *suspectRuns) measureAgain() {
	s.measuredAt = ledger.Process().Now()
	s.measure(ledger.Process().Remains(s.since), s.runBegan, s.own.excuses)
}

// gaugedLevel counts each byte as an allocation, since counters show none.
func (s *suspectRuns) gaugedLevel(o *outcome.Outcome) ledger.Amount {
	bytes := gaugedGrowth(o)
	if len(s.gauged) > 0 {
		bytes += s.gauged[len(s.gauged)-1].Bytes
	}
	return ledger.Amount{Count: int(bytes), Bytes: bytes}
}

// countRunners is 0 unless the run has left some.
func countRunners() int {
	d, _ := check.OpenDevice()
	if d == nil || !self.order.HadRunners {
		return 0
	}
	runners, _ := runnersAmong(d, descendants(self.order.Supervisor)) // the run has reported any doubt
	return len(runners)
}

// isOutOfRoom keeps a leak from filling a card that others may share.
func (s *suspectRuns) isOutOfRoom() bool {
	taken, lastRise := s.gauged[s.runs-1].Bytes, s.gauged.rises(bytesOf)[s.runs]
	for _, line := range s.lines {
		if h := line.sample; h.Kind.OnDevice() && !h.Kind.IsBlock() && !h.TornDown {
			taken += line.levels[s.runs-1].Bytes
			lastRise += line.rises(bytesOf)[s.runs]
		}
	}
	return s.runs >= leastRuns && lastRise > 0 && taken+lastRise > check.FreeMemory()-lastRise
}

func (s *suspectRuns) hasRunEnough() bool {
	rose, seen := s.gauged.roseInLastRun(), false
	for key, line := range s.lines {
		rose = rose || !key.excused && line.roseInLastRun()
		seen = seen || slices.Contains(s.Lines, key.line)
	}
	isGrowing := rose || len(s.leaking()) > 0 || s.gauged.leaks()
	switch {
	case s.runs >= s.Most, s.outOfRoom:
		return true
	case s.runs < leastRuns, isGrowing && s.runs < tellingRuns, s.isPeakInQuestion():
		return false
	}
	mayLeakAtTimes := s.MayLeak && (s.Wait == 0 || seen)
	return !isGrowing && !mayLeakAtTimes || time.Since(s.firstEnded) > quick
}

func (s *suspectRuns) isPeakInQuestion() bool {
	if self.order.Peaks {
		return s.AboutPeak && s.runs < ledger.TellingRuns
	}
	return s.AboutPeak && s.runs < tellingRuns && lowest(s.Peaks).Report != ""
}

// conclude fills in the rest of the repeat.
func (s *suspectRuns) conclude(plan check.Plan) {
	if s.Spoiled != "" {
		return
	}
	if s.AwaitsFrees {
		s.awaitLateFrees(plan)
	} else {
		s.Provisional = s.mayBeFreedLate()
	}
	if s.runs < leastRuns && (len(s.leaking()) > 0 || s.gauged.leaks()) {
		s.Spoiled = "-repeat let it run only once, which cannot tell a cache from a leak"
		return
	}
	var leaks, following []ledger.Holding
	s.Seen, s.Grown = map[string]ledger.Amount{}, map[string]rate{}
	for name, line := range s.leaking() {
		holdings := line.inOneRun(env.Updating())
		s.Grown[name] = line.rate()
		if line.comesWithLeak {
			following = append(following, holdings...)
		} else {
			leaks = append(leaks, holdings...)
		}
	}
	for key, line := range s.lines {
		s.Seen[key.line] = s.Seen[key.line].Plus(line.highest())
	}
	o := s.outcomes[s.runs-1]
	if o.Gauge != nil && s.gauged.leaks() {
		run, _ := s.gauged.typicalRise(false)
		o = s.outcomes[run-1]
	} else if o.Gauge != nil {
		o.Gauge.Parts = nil
	}
	s.Judgement = judge(plan, o, leaks)
	if len(s.Judgement.Result.Leaks) > 0 && len(following) > 0 { // no record has those, but a failure shows them
		s.Judgement = judge(plan, o, slices.Concat(leaks, following))
	}
}
