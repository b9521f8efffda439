//go:build !linux || !cgo

package hook

import (
	"errors"

	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/stack"
)

// This build loads no driver, so none of these is ever called. They let package trace compile.

func LearnGoCalls() error              { return errors.ErrUnsupported }
func Install(Handler, uintptr) uintptr { return 0 }
func Watch(int, Function)              {}
func Calibrate(func())                 {}
func InMode(_ Mode, f func())          { f() }
func SeeRealCard() uintptr             { return 0 }
func CatchUp()                         {}
func LostEvents() bool                 { return false }
func Heartbeats() uint64               { return 0 }
func Frames(uintptr) []stack.Address   { return nil }
func (Switch) Raise()                  {}
func (Switch) Lower()                  {}
func EnterGate() bool                  { return false }
func LeaveGate()                       {}
func LockLaunches() bool               { return false }
func UnlockLaunches()                  {}
func BeginQuiet() Quiet                { return 0 }
func (Quiet) End() bool                { return false }
func BeginQuery(Endings) bool          { return false }
func EndQuery()                        {}
func LetDetailsSleep(_, _ uintptr)     {}
func WakeDetails() uint64              { return 0 }
func DetailSleeps() uint64             { return 0 }

type Slots []uintptr

func (Slots) AreInPlace() bool                { return false }
func (File) Hook([]known.Pool) (Slots, error) { return nil, errors.ErrUnsupported }
func (File) Object() *stack.Object            { return nil }
func FilesLoaded() uint64                     { return 0 }
func EachPoolFile(func(File))                 {}
