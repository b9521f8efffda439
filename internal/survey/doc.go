// Package survey is all of go tool gpumem test, which checks tests that do not mention gpumem.
//
// It records while the tests run, and judges once they have ended. Four kinds of process take part:
//
//	command      builds the packages with an overlay, runs go test, and prints the summary
//	supervisor   one for each package: go test starts it in the place of the test binary
//	  run        the test binary, as the user asked for it; it only records
//	  repeat     the test binary again, for the suspects alone
//
// A binary that was built with -c is its own supervisor: it starts itself for the run and the repeats.
// A supervisor gives each child an order, and reads its journal when it has gone (journal.go).
// It leaves its results in a file for the command (result.go).
//
// # Words
//
//   - A leftover is what one site has left alive at the end of the run.
//   - A suspect is a test that may have made a leftover, or whose peak needs a second look.
//   - A leak is what still grows in the later runs of a suspect's repeat. What does not is kept.
//   - A repeat is spoiled if it proves nothing. The suspect's leak then stands: it counts as the run saw it.
//   - A judgement is one test's leaks, held against its record. The process that has their stacks words it.
//   - A runner is a process that the tests started, and that holds GPU memory.
//
// # Files
//
//   - The command: command.go, flags.go, cgo.go, packages.go, habits.go, overlay.go, rewrite.go,
//     summary.go and callers.go.
//   - The supervisor: supervise.go, child.go, process_linux.go and relay.go run the test binary; suspects.go and
//     batch.go have it repeat; trial.go, account.go, death.go, ratchet.go and update.go reach the verdicts.
//   - The test binary: hooks.go, own.go, judgement.go, peak.go, runners.go and ancestry.go; for the run,
//     record.go, ending.go and spare.go; for a repeat, repeat.go, growth.go and late.go.
//   - Between them: settings.go, journal.go, result.go, folder.go and status.go.
package survey
