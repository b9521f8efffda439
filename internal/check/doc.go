// Package check drives one check, from picking the device to telling the test.
//
// A check opens a scope in the ledger and has the process's source watch it. It runs the block, reclaims
// what the block has let go of, and closes, which gives an outcome. Judge turns that into a verdict,
// and Tell into a failure, a skip or a log.
// Package gpumemtest only turns options into a Plan, and verdicts into reports.
//
// check.go has that sequence. The ways to use it are in run.go (Check and Run), suite.go (CheckMain)
// and failalloc.go (FailEachAlloc). headroom.go makes the card smaller meanwhile.
// device.go picks the driver and the source, once for the process.
//
// A function that takes a testing.TB and may report to it calls Helper, so that the user's line is shown.
package check
