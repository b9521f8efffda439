package goruntime

import (
	"bytes"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// printStacks is a variable so that tests can play a Go that prints another text.
var printStacks = runtime.Stack

// traceback is one goroutine's part of what runtime.Stack prints:
//
//	goroutine 7 [chan receive]:
//	main.work()
//		/src/main.go:12 +0x1d
//	created by main.main in goroutine 1
//		/src/main.go:8 +0x25
type traceback []byte

// parseID reads the number from a text that starts with "goroutine 7", or returns 0.
func parseID(text []byte) uint64 {
	rest, _ := bytes.CutPrefix(text, []byte("goroutine "))
	digits, _, _ := bytes.Cut(rest, []byte(" "))
	id, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return 0
	}
	return id
}

// creator returns the function and the goroutine that started this one.
func (t traceback) creator() (function string, id uint64) {
	_, rest, _ := bytes.Cut(t, []byte("\ncreated by "))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	name, parent, _ := bytes.Cut(line, []byte(" in "))
	return string(name), parseID(parent)
}

// calls reports whether a function is on the stack.
func (t traceback) calls(function string) bool { return bytes.Contains(t, []byte("\n"+function+"(")) }

// isActive reports whether the goroutine does something that ends without another goroutine's help.
func (t traceback) isActive() bool { return hasPrefix(t.state(), "run", "sleep", "syscall", "IO wait") }

func (t traceback) state() string {
	_, rest, _ := bytes.Cut(t, []byte("["))
	state, _, _ := bytes.Cut(rest, []byte("]"))
	return string(state)
}

// frames returns the text without its first line, which changes as a wait gets longer.
func (t traceback) frames() string {
	_, frames, _ := bytes.Cut(t, []byte("\n"))
	return string(frames)
}

// stack returns the goroutine's calls, innermost first.
func (t traceback) stack() (frames []Frame) {
	own, _, _ := strings.Cut(t.frames(), "created by ")
	for _, call := range printedCall().FindAllStringSubmatch(own, -1) {
		line, _ := strconv.Atoi(call[3]) // it is all digits
		frames = append(frames, Frame{Function: call[1], File: call[2], Line: line})
	}
	return frames
}

var printedCall = lazyRegexp(`(?m)^(.+)\(.*\)\n\t(.+):(\d+)(?: \+0x.*)?$`)

// OtherStacks stops the world, and returns the stack of each goroutine but the caller.
func OtherStacks() (stacks [][]Frame) {
	self := printedID()
	for id, t := range allTracebacks() {
		if id != self {
			stacks = append(stacks, t.stack())
		}
	}
	return stacks
}

// AnyBusy reports whether a goroutine that is not in the census, and is not the caller, is running or asleep.
func AnyBusy(older Census) bool {
	self := printedID()
	for id, t := range allTracebacks() {
		if id != self && !older[id] && hasPrefix(t.state(), "run", "sleep") {
			return true
		}
	}
	return false
}

func ownTraceback() map[uint64]traceback { return tracebacks(false, 4<<10) }

// allTracebacks stops the world.
func allTracebacks() map[uint64]traceback { return tracebacks(true, (4+runtime.NumGoroutine())<<10) }

func tracebacks(all bool, room int) map[uint64]traceback {
	text := make([]byte, room)
	n := printStacks(text, all)
	if n == room {
		return tracebacks(all, 4*room)
	}
	byID := map[uint64]traceback{}
	for each := range bytes.SplitSeq(text[:n], []byte("\n\n")) {
		byID[parseID(each)] = each
	}
	return byID
}

// GoroutineList is that runtime.Stack lists every goroutine with its state and its functions.
var GoroutineList = &Assumption{
	Name: "the list of goroutines that runtime.Stack prints",
	Cost: "strays that are left out, a goroutine that has ended, and a finalizer that is blocked, stay doubts",
	selfTest: func() (listed bool) {
		parent := printedID()
		onNewGoroutine(func() {
			all := allTracebacks()
			own := all[printedID()]
			listed = all[parent] != nil && own.isActive() && own.calls(callerName())
		})
		return listed
	},
}

// Census is the goroutines that were alive at some time. A nil Census means that this is not known.
type Census map[uint64]bool

// TakeCensus stops the world to list the goroutines.
func TakeCensus() Census {
	if !GoroutineList.Holds() {
		return nil
	}
	census := Census{}
	for id := range allTracebacks() {
		census[id] = true
	}
	latestCensus.Store(&census)
	return census
}

var latestCensus atomic.Pointer[Census]

// LatestCensus returns the last that was taken, or nil.
func LatestCensus() Census {
	if census := latestCensus.Load(); census != nil {
		return *census
	}
	return nil
}

var rationing struct {
	sync.Mutex
	next time.Time // before this, CheapCensus takes none
}

// CheapCensus is TakeCensus, or nil if censuses would then take over a tenth of the time.
func CheapCensus() Census {
	rationing.Lock()
	defer rationing.Unlock()
	start := time.Now()
	if start.Before(rationing.next) {
		return nil
	}
	census := TakeCensus()
	rationing.next = start.Add(10 * time.Since(start))
	return census
}

// RunningFinalizers returns the stacks of the goroutines that are in a finalizer or cleanup, and whether any
// of them is doing something that ends without another goroutine's help. If it cannot tell, it says that one is.
func RunningFinalizers() (stacks map[uint64]string, active bool) {
	if !GoroutineList.Holds() || !FinalizerRoots.Holds() {
		return nil, true
	}
	stacks = map[uint64]string{}
	for id, t := range allTracebacks() {
		if t.calls(finalizerRunner) || t.calls(cleanupRunner) {
			stacks[id] = t.frames()
			active = active || t.isActive()
		}
	}
	return stacks, active
}
