//go:build !linux || !cgo

package trace

import "github.com/gpumem/gpumem/internal/stack"

// This build loads no driver, so no tracer is ever started.

func callbackAddress() uintptr             { return 0 }
func watch(int, flags)                     {}
func setThreadMode(int) int                { return 0 }
func turnSwitch(int, int)                  {}
func heartbeats() uint64                   { return 0 }
func enterGate() bool                      { return false }
func leaveGate()                           {}
func takeTurn() bool                       { return false }
func giveTurn()                            {}
func nativeFrames(uintptr) []stack.Address { return nil }
