//go:build !linux || !cgo

package trace

import "github.com/gpumem/gpumem/internal/stack"

// This build loads no driver, so no tracer is ever started.

// CatchUp implements source.Source.
func (*Tracer) CatchUp() {}

func learnCgo() error                      { return nil }
func callbackAddress(uintptr) uintptr      { return 0 }
func startDetails(_, _ uintptr)            {}
func watch(int, *row)                      {}
func setThreadMode(int) int                { return 0 }
func turnSwitch(int, int)                  {}
func wakeDetails() uint64                  { return 0 }
func detailSleeps() uint64                 { return 0 }
func heartbeats() uint64                   { return 0 }
func lostEvents() bool                     { return false }
func beginAsk(uint64) bool                 { return false }
func endAsk()                              {}
func enterGate() bool                      { return false }
func leaveGate()                           {}
func takeTurn() bool                       { return false }
func giveTurn()                            {}
func nativeFrames(uintptr) []stack.Address { return nil }

func beginStill() uint64   { return 0 }
func endStill(uint64) bool { return false }
