package survey

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"time"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/ledger"
)

// This file is all that passes between a supervisor and its children.

// orderVariable names the file that has a child's order. See takeOrder.
const orderVariable = "GPUMEM_ORDER"

// order is what a child is to do.
type order struct {
	Folder     string   // for its journal and its pictures
	Supervisor int      // its process id
	TraceLate  []string // see settings
	Peaks      bool     // peaks are to be recorded
	Pictures   bool     // go test has -artifacts

	Suspects   []suspect // none for the run
	HadRunners bool      // the run left some, so a repeat must stop once it has left one more
}

// testID tells apart the tests of one name in a package and in its external tests.
type testID struct {
	Name     string
	External bool
}

// suspect is the order to repeat one test.
type suspect struct {
	Test        testID
	Most        int           // runs
	Took        time.Duration // in the run
	Lines       []string      // of the leftovers that may be its own
	MayLeak     bool          // some of those are not a library's own
	AboutPeak   bool          // its peak is in question
	Wait        time.Duration // after each run, for a leftover that came after the test's end
	SkippedAt   string        // in the run
	AwaitsFrees bool          // it waits for late frees before the next suspect begins; see late.go

	// The supervisor's own.
	index      int  // in ending.Tests
	mayOutlast bool // its work may go on after it, and would seem to be the next suspect's
	goesFirst  bool // in its process, since it has been spoiled after others
}

// event is one line of a journal. A child may die at any time, so it writes each as it happens.
type event struct {
	Package  string  `json:",omitempty"` // the first
	Began    *testID `json:",omitempty"`
	Ended    *testID `json:",omitempty"`
	Ending   *ending `json:",omitempty"` // a later one replaces it, unless that has no tests
	Repeated *repeat `json:",omitempty"` // a later one for the same test replaces it
}

// ending is what the run knows once its tests have ended.
type ending struct {
	PID       int
	Final     bool // TestMain has ended too
	Tests     []testRecord
	Outside   result // what is no one test's
	Leftovers []leftover
	Spare     baseline.Figures // see spare.go
	Runners   []runner

	Gauged, Strict, Updating bool
	Reordered                bool   // by -shuffle, or by tests that ran in parallel
	Benchmarked              bool   // or fuzzed, which leaves what no record has
	Selection                string // see check.Selection
	StoreDir                 string // where the baseline is
}

// testRecord is one test, over all its runs.
type testRecord struct {
	ID              testID
	Runs            int
	Took            time.Duration // the longest
	Failed, Skipped bool
	SkippedAt       string     // see placeOfSkip
	Result          result     // so far
	Fallback        *judgement // of what it left, for when no repeat tells more; nil if there is nothing to say
	Grew            bool       // in gauge mode, it may have left something
	Peak            peak
}

// fate is what is known of a leftover without a repeat.
type fate uint8

const (
	suspected fate = iota
	kept           // it was made outside the tests, or by a check's warm-up
	permitted      // by the options or the record of a check of the program's own
	reported       // as a leak, by CheckMain or by the checks that it may belong to
	overhead       // a library's own, which is kept unless every run of a repeat adds to it
)

// leftover is what one site has left alive. It names tests by their place in ending.Tests.
type leftover struct {
	siteTotal
	Line, Function string // see lineOf and stack.Site.UsersFunction
	Fate           fate
	Tests          []int // that were running, and may have made it
	IsOwnModule    bool  // and not one that a known library has loaded
	Sure           bool  // it is the first one's
	Earlier        []earlierTest
}

func (l *leftover) earlierTests() (tests []int) {
	for _, earlier := range l.Earlier {
		tests = append(tests, earlier.Test)
	}
	return tests
}

// earlierTest had ended when a leftover was made, perhaps by work that it had set going.
type earlierTest struct {
	Test    int
	Wait    time.Duration // the most that can have passed in between
	Starter bool          // it started the goroutine
}

// repeat is what a suspect's runs showed.
type repeat struct {
	Test        testID
	Runs        int
	Spoiled     string                   // why they prove nothing, or ""
	Seen        map[string]ledger.Amount // the most that each line had alive after a run
	Grown       map[string]rate          // the lines that leak
	Provisional bool                     // its leaks may yet be freed late
	Judgement   *judgement
	Peaks       []peak // of each run

	accounted map[string]ledger.Amount // the supervisor's own; see lessLeak
}

// rate is how a line leaks in the later runs of a repeat.
type rate struct {
	Most       ledger.Amount // in one run
	InEveryRun bool
	SizeVaries bool
}

// isSpoiled is false for nil, which is a test that needed no repeat.
func (r *repeat) isSpoiled() bool { return r != nil && r.Spoiled != "" }

// journalName is that of the file in order.Folder.
const journalName = "journal"

func anyBegan(events []event) bool {
	return slices.ContainsFunc(events, func(e event) bool { return e.Began != nil })
}

// readJournal leaves out a last line that is not whole. A child that never got to open its journal has no events.
func readJournal(path string) (events []event) {
	text, _ := os.ReadFile(path)
	for line := range bytes.Lines(text) {
		var e event
		if json.Unmarshal(line, &e) == nil {
			events = append(events, e)
		}
	}
	return events
}
