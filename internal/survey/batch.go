package survey

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// This file has the suspects repeated, several to a process.

// repeatEach gives a suspect one more try if its repeat is spoiled after those of others, or stays provisional.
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
		batch := nextBatch(waiting)
		var again []suspect
		for i, r := range s.repeatInOneProcess(batch, len(e.Runners) > 0) {
			sus := batch[i]
			if s.Repeat != defaultRepeat {
				sus.Most -= r.Runs
			}
			switch {
			case r.Provisional:
				sus.AwaitsFrees = true
				again = append(again, sus)
			case r.Spoiled != "" && i > 0 && (r.Runs == 0 || sus.Most >= leastRuns):
				sus.goesFirst = sus.goesFirst || r.Runs > 0
				again = append(again, sus)
			default:
				all[sus.index] = r
			}
		}
		waiting = append(again, waiting[len(batch):]...)
	}
	return all
}

// nextBatch returns the first few suspects, which can share a process.
func nextBatch(waiting []suspect) []suspect {
	const most = 64 // each run of one calls all the others, so the cost is the square of this
	n := 1
	for n < min(len(waiting), most) && !waiting[n-1].mayOutlast && !waiting[n].goesFirst {
		n++
	}
	return waiting[:n]
}

const skippedInRepeat = "it skipped, or a subtest did, when it was repeated"

// repeatInOneProcess returns a repeat for each suspect.
func (s *supervisor) repeatInOneProcess(batch []suspect, hadRunners bool) []*repeat {
	c := child{order: order{Suspects: batch, HadRunners: hadRunners}, stop: os.Kill, untilSilent: true}
	for _, sus := range batch {
		// A suspect may now have to fill the caches that any other test did in the run.
		c.limit = max(c.limit, 5*time.Second+3*sus.Took+sus.Wait+s.runTook)
	}
	c.args = s.repeatArgs(batch)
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
		r := readRepeat(sus.Test, end)
		if err != nil {
			r.Spoiled = "its repeat did not start: " + err.Error()
		}
		if slices.Contains(skipped, sus.Test.Name) {
			r = &repeat{Runs: r.Runs, Spoiled: skippedInRepeat}
		}
		all = append(all, r)
	}
	return all
}

func readRepeat(test testID, end exit) *repeat {
	unfinished := &repeat{}
	for _, e := range slices.Backward(end.events) {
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

// keptInRepeats are the flags of package testing that a repeat gets from the run.
// The others would write files or run more.
var keptInRepeats = strings.Fields("short parallel fullpath")

func (s *supervisor) repeatArgs(batch []suspect) []string {
	var names []string
	passes := 0
	for _, sus := range batch {
		names = append(names, sus.Test.Name)
		passes += sus.Most
	}
	run := "^(" + strings.Join(names, "|") + ")$"
	if theirs := s.flag("run"); strings.Contains(theirs, "/") { // it chooses subtests
		run = theirs
	}
	skip := "^(Example|Fuzz)"
	if theirs := s.flag("skip"); theirs != "" {
		skip += "|" + theirs
	}
	ours := []string{"-test.v=test2json", fmt.Sprint("-test.count=", passes), "-test.run=" + run, "-test.skip=" + skip}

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

// skippedTests reads a repeat's output, and returns the top-level tests in which a subtest skipped.
func skippedTests(path string) (tests []string) {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close() //nolint:errcheck // it is only read
	for lines := bufio.NewReader(file); err == nil; {
		var line string
		line, err = lines.ReadString('\n')
		_, name, _ := strings.Cut(line, "\x16--- SKIP: ")
		if test, _, isSubtest := strings.Cut(name, "/"); isSubtest {
			tests = appendNew(tests, test)
		}
	}
	return tests
}
