package survey

import (
	"fmt"
	"slices"

	"github.com/gpumem/gpumem/internal/render"
)

// This file is for a run that left no ending.

// stillRunning returns the tests that began and did not end, the last to begin first.
func stillRunning(events []event) (names []string) {
	running := map[testID]int{}
	for _, e := range slices.Backward(events) {
		switch {
		case e.Ended != nil:
			running[*e.Ended]--
		case e.Began != nil:
			running[*e.Began]++
			if running[*e.Began] > 0 {
				names = append(names, e.Began.Name)
			}
		}
	}
	return names
}

// withoutEnding is the results of a run that died, or that exited where no hook is.
func withoutEnding(run exit, running []string) []result {
	var outside result
	why := "the test binary exited before gpumem could see what was left; have TestMain return, or call os.Exit itself"
	switch {
	case len(running) > 0:
		text := fmt.Sprintf("the test binary died in %s (%v)", render.Line(running[0]), run)
		if len(running) > 1 {
			text += ", or in a parallel test that had begun: " + render.Line(render.List(running[1:]))
		}
		outside.failWith(text)
		why = "the test binary died before its end"
	case run.Signaled() || run.stopped:
		outside.failWith(fmt.Sprintf("the test binary died outside any test (%v)", run))
		why = "the test binary died before its end"
	case len(run.events) == 0 && run.succeeded():
		outside.Doubts = []string{"the test binary did not get the variable " + orderVariable +
			"; have -exec pass it on"}
	case !anyBegan(run.events) && run.succeeded(): // no doubt, since -run may only have matched nothing
		outside.Notes = []string{"no test was seen to run; " +
			"if TestMain starts the binary again, it has to keep the arguments and the variables"}
	}
	results := []result{outside}
	var seen []testID
	for _, e := range run.events {
		if e.Began != nil && !slices.Contains(seen, *e.Began) {
			seen = append(seen, *e.Began)
			results = append(results, result{Test: e.Began.Name, Doubts: []string{why}})
		}
	}
	return results
}
