package check

import (
	"testing"

	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// Tell fails the test for a verdict's findings. Otherwise it logs the notes, and ends the test if there is a doubt.
func Tell(t testing.TB, v *verdict.Verdict, notes []string) {
	if len(v.Findings)+len(notes)+len(v.Doubts) == 0 {
		return // Helper is a good part of what an empty check costs
	}
	t.Helper()
	if err := failOrNote(t, v, notes, render.Doubts(v)); err != nil {
		Stop(t, err)
	}
}

// failOrNote fails the test, or else logs the notes and returns what could not be measured.
func failOrNote(t testing.TB, v *verdict.Verdict, notes, doubts []string) (unmeasured error) {
	t.Helper()
	if len(v.Findings) > 0 {
		t.Error(render.Failure(v))
		draw(t, v)
		return nil
	}
	if len(notes) > 0 {
		t.Log(render.Log(notes))
	}
	return render.Unmeasured(doubts...)
}

// TellAtCleanup is Tell for a cleanup function. To a test that has failed or skipped by then, it only logs.
func TellAtCleanup(t testing.TB, v *verdict.Verdict) {
	t.Helper()
	if !isSound(t) {
		if len(v.Findings) > 0 {
			t.Log(render.EndedEarly(v))
		} else {
			logHeadroom(t, v.Outcome)
		}
		return
	}
	if err := failOrNote(t, v, render.Notes(v), render.Doubts(v)); err != nil {
		stopAtCleanup(t, err)
	}
}

// tellWithWorkers is TellAtCleanup for a fuzz target, whose inputs run in other processes.
func tellWithWorkers(withWorkers func(ending) ending) func(testing.TB, *verdict.Verdict) {
	return func(t testing.TB, v *verdict.Verdict) {
		t.Helper()
		end := withWorkers(endingOfProcess(v))
		switch {
		case end.failed:
			t.Error(end.text)
		case end.text != "":
			t.Skip(end.text)
		}
	}
}
