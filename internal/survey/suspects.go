package survey

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gpumem/gpumem/internal/baseline"
)

// This file chooses the suspects, and has them repeated.

// repeats holds the repeat of each suspect, by its place in ending.Tests.
type repeats map[int]*repeat

// repeatSuspects first repeats the tests that were running when a leftover was made. If that
// does not bring it back, it may be the late work of a test that had ended, and those are next.
func (s *supervisor) repeatSuspects(e *ending, file baseline.File) repeats {
	all := s.repeatEach(e, s.suspectsOf(e, file))
	late := map[int]*suspect{}
	for _, l := range e.Leftovers {
		cameBack := slices.ContainsFunc(l.Tests, func(test int) bool {
			return all[test] != nil && slices.Contains(all[test].Seen, l.Line)
		})
		for _, earlier := range l.Earlier {
			if cameBack || e.Tests[earlier.Test].Failed {
				continue
			}
			sus := s.suspectIn(late, e, earlier.Test)
			sus.Lines, sus.MayLeak = appendNew(sus.Lines, l.Line), true
			sus.Wait = max(sus.Wait, earlier.Wait, 1)
		}
	}
	for test, sus := range late {
		if first := all[test]; first != nil && s.Repeat != defaultRepeat {
			sus.Most -= first.Runs
		}
	}
	for test, second := range s.repeatEach(e, late) {
		first := all[test]
		second.waited = true
		switch {
		case first == nil:
			second.onlyForLateWork = true
			all[test] = second
		case len(second.Grown) > len(first.Grown):
			second.Peaks = first.Peaks
			all[test] = second
		}
	}
	return all
}

func (s *supervisor) suspectsOf(e *ending, file baseline.File) map[int]*suspect {
	suspects := map[int]*suspect{}
	for _, l := range e.Leftovers {
		for _, test := range l.Tests {
			if (l.Fate == suspected || l.Fate == overhead) && !e.Tests[test].Failed {
				sus := s.suspectIn(suspects, e, test)
				sus.Lines = appendNew(sus.Lines, l.Line)
				sus.MayLeak = sus.MayLeak || l.Fate == suspected
			}
		}
	}
	for i, test := range e.Tests {
		if test.Failed {
			continue
		}
		if test.Grew {
			s.suspectIn(suspects, e, i).MayLeak = true
		}
		limit, isRecorded := file[e.checkOf(test)][peakKey]
		mayExceed := isRecorded && test.Peak.Most > limit && (test.Peak.Doubt == "" || test.Peak.Bytes > limit)
		isToRecord := e.Updating && s.Peaks && test.Result.Used && !test.Skipped && test.Peak.Doubt == ""
		if mayExceed || isToRecord {
			s.suspectIn(suspects, e, i).AboutPeak = true
		}
	}
	return suspects
}

// suspectIn adds the test if it is missing.
func (s *supervisor) suspectIn(suspects map[int]*suspect, e *ending, test int) *suspect {
	if suspects[test] == nil {
		record, most := e.Tests[test], s.Repeat
		if most == defaultRepeat {
			most = max(mostRuns, record.Runs) // or a leak that -count brought out might not come back
		}
		suspects[test] = &suspect{Test: record.ID, Most: most, Took: record.Took, skipped: record.Skipped, index: test}
	}
	return suspects[test]
}

// repeatEach uses as few processes as it can. A repeat that is spoiled after those of others gets one more try, first.
func (s *supervisor) repeatEach(e *ending, suspects map[int]*suspect) repeats {
	all := repeats{}
	var waiting []suspect
	for i := range e.Tests {
		if sus := suspects[i]; sus != nil && sus.Most > 0 {
			waiting = append(waiting, *sus)
		} else if sus != nil {
			all[i] = &repeat{Spoiled: "-repeat did not let it run again"}
		}
	}
	for len(waiting) > 0 && !s.interrupted {
		batch := waiting
		waiting = nil
		for i, r := range s.repeatInOneProcess(batch, len(e.Runners) > 0) {
			sus := batch[i]
			if s.Repeat != defaultRepeat {
				sus.Most -= r.Runs
			}
			if r.Spoiled != "" && i > 0 && (r.Runs == 0 || sus.Most >= leastRuns) {
				waiting = append(waiting, sus)
			} else {
				all[sus.index] = r
			}
		}
	}
	return all
}

// repeatInOneProcess returns a repeat for each suspect.
func (s *supervisor) repeatInOneProcess(batch []suspect, hadRunners bool) []*repeat {
	c := child{order: order{Suspects: batch, HadRunners: hadRunners}, stop: os.Kill, untilSilent: true}
	passes := 0
	for _, sus := range batch {
		passes += sus.Most
		// A suspect may now have to fill the caches that any other test did in the run.
		c.limit = max(c.limit, 5*time.Second+3*sus.Took+sus.Wait+s.runTook)
	}
	c.args = s.repeatArgs(passes)
	var end exit
	var skipped []string
	output, err := os.CreateTemp(s.folder, "output")
	if err == nil {
		defer output.Close() //nolint:errcheck // only the child writes to it
		c.stdout, c.stderr = output, output
		end, err = s.run(c)
		skipped = skippedTests(output.Name())
	}

	var all []*repeat
	for _, sus := range batch {
		r := repeatOf(sus.Test, end)
		if err != nil {
			r.Spoiled = "its repeat did not start: " + err.Error()
		}
		// What a test leaves before it skips is judged like any other, if it skipped in the run too.
		if slices.Contains(skipped, sus.Test.Name) && !sus.skipped {
			r = &repeat{Runs: r.Runs, Spoiled: "it skipped, or a subtest did, when it was repeated"}
		}
		all = append(all, r)
	}
	return all
}

func repeatOf(test testID, end exit) *repeat {
	unfinished := &repeat{}
	for _, e := range end.events {
		if e.Repeated != nil && e.Repeated.Test == test {
			return e.Repeated
		}
		if e.Began != nil && *e.Began == test {
			unfinished.Runs++
		}
	}
	switch {
	case end.stopped:
		unfinished.Spoiled = "it did not end when it was repeated"
	case unfinished.Runs == 0:
		unfinished.Spoiled = fmt.Sprintf("the test binary did not get to it when it was started again (%v)", end)
	default:
		unfinished.Spoiled = fmt.Sprintf("the process ended when it was repeated (%v)", end)
	}
	return unfinished
}

// keptInRepeats are the flags of package testing that a repeat gets from the run. The others would write files or run more.
var keptInRepeats = strings.Fields("run short parallel fullpath")

func (s *supervisor) repeatArgs(passes int) []string {
	skip := "^(Example|Fuzz)"
	if theirs := s.flag("skip"); theirs != "" {
		skip += "|" + theirs
	}
	ours := []string{"-test.v=test2json", fmt.Sprint("-test.count=", passes), "-test.skip=" + skip}

	// Under -exec the user's own wrapper comes first, so ours go where the first of the run's was.
	args, at := slices.Clone(s.args), 1
	flags := slices.Collect(testFlags(s.args[1:]))
	for _, f := range slices.Backward(flags) {
		at = 1 + f.from
		if !slices.Contains(keptInRepeats, f.name) {
			args = slices.Delete(args, at, 1+f.to)
		}
	}
	return slices.Insert(args, at, ours...)
}

// skippedTests reads a repeat's output, and returns the top-level tests in which anything skipped.
func skippedTests(path string) (tests []string) {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close() //nolint:errcheck // it is only read
	for lines := bufio.NewReader(file); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		if _, rest, found := strings.Cut(line, "\x16--- SKIP: "); found {
			tests = appendNew(tests, rest[:strings.IndexAny(rest+" ", "/ ")])
		}
	}
	return tests
}
