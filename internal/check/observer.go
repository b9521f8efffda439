package check

import "github.com/gpumem/gpumem/internal/verdict"

// Observer is told what the program's own checks do, so that the command's summary can have it.
type Observer struct {
	// Verdict gets each one that a test or the package is told.
	Verdict func(*verdict.Verdict)
	// Suite gets CheckMain's plan, before any test runs.
	Suite func(Plan)
	// Raised gets the words for the figures that an update has raised.
	Raised func([]string)
	// Repeats says that this process only runs some tests again, and must record nothing.
	Repeats bool
}

var observer *Observer

// Observe must be called before any check, during package initialisation.
func Observe(o Observer) { observer = &o }

func tellObserver(v *verdict.Verdict) {
	if observer != nil {
		observer.Verdict(v)
	}
}
