package gpumemtest

import (
	"testing"

	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stop"
	"github.com/gpumem/gpumem/internal/verdict"
)

// failOrNote fails the test, or else logs the notes and returns what could not be measured.
func failOrNote(t testing.TB, v *verdict.Verdict, notes []string) (unmeasured error) {
	if len(v.Findings)+len(notes)+len(v.Doubts) == 0 {
		return nil
	}
	t.Helper()
	if len(v.Findings) > 0 {
		t.Error(render.Failure(v))
		draw(t, v)
		return nil
	}
	if len(notes) > 0 {
		t.Log(render.Log(notes))
	}
	return render.Unmeasured(render.Doubts(v)...)
}

func tellAtCleanup(t testing.TB, v *verdict.Verdict) {
	t.Helper()
	if t.Failed() || t.Skipped() {
		if len(v.Findings) > 0 {
			t.Log(render.EndedEarly(v))
		}
	} else if err := failOrNote(t, v, render.Notes(v)); err != nil {
		stop.AtCleanup(t, err)
	}
}

// tellWithWorkers is tellAtCleanup for a fuzz target, whose inputs run in other processes.
func tellWithWorkers(withWorkers func(ending) ending) func(testing.TB, *verdict.Verdict) {
	return func(t testing.TB, v *verdict.Verdict) {
		t.Helper()
		switch end := withWorkers(endingOfProcess(v)); {
		case end.failed:
			t.Error(end.text)
		case end.text != "":
			t.Skip(end.text)
		}
	}
}
