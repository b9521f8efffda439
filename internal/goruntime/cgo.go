package goruntime

import (
	"path"
	"runtime"
	"slices"
	"strings"
)

// This package has no C, so that the ledger builds without cgo. Package hook supplies the calls that these tests need.

// cgoCaller is the runtime's function through which Go calls C. It is a variable for the tests.
var cgoCaller = "runtime.cgocall"

// CgoCalls is that C can tell from its own stack whether it may call back into Go. Beneath
// "#cgo nocallback" that would end the program, so without this no driver call enters Go: all are queued.
var CgoCalls = &Assumption{
	Name: "the frame by which Go calls C, and a goroutine's nocallback flag",
	Cost: "allocations have no Go lines, and options that go by those cannot be measured",
}

// RecordBytes is how much of the runtime's record of a goroutine is searched for its nocallback flag.
const RecordBytes = 320

// CgoSample is what C has seen of calls from one goroutine.
type CgoSample struct {
	ReturnPC    uintptr // the outermost return address that the C unwinder reached
	HoldsRecord bool    // that frame holds RecordAddress
	// CopyRecord copies the goroutine's record in a call of C, which is marked "#cgo nocallback" or not.
	CopyRecord func(nocallback bool) [RecordBytes]byte
}

// VerifyCgoCalls tests CgoCalls.
// It returns the offset of the nocallback flag in a goroutine's record, or 0 if it fails.
func VerifyCgoCalls(sample CgoSample) (nocallbackOffset uintptr) {
	f := runtime.FuncForPC(sample.ReturnPC)
	if CgoCalls.Holds() && sample.HoldsRecord && f != nil && strings.HasPrefix(f.Name(), "runtime.asmcgocall") {
		nocallbackOffset = findNocallback(sample.CopyRecord)
	}
	if nocallbackOffset == 0 {
		CgoCalls.Fail()
	}
	return nocallbackOffset
}

// findNocallback returns the offset of the one byte that is set just during a marked call, or 0.
func findNocallback(copyRecord func(nocallback bool) [RecordBytes]byte) uintptr {
	const (
		samples = 4
		first   = 128 // before it come addresses, which differ anyway
	)
	matches := make([]int, RecordBytes)
	for range samples {
		plain, marked := copyRecord(false), copyRecord(true)
		for i := first; i < RecordBytes; i++ {
			if plain[i] == 0 && marked[i] == 1 {
				matches[i]++
			}
		}
	}
	return onlyMatch(matches, samples)
}

// CgoFrames is that the frames which cgo adds to a stack can be told from the program's.
var CgoFrames = &Assumption{
	Name: "the frames that cgo adds",
	Cost: "baselines cannot be recorded, and known leaks cannot be compared",
}

// VerifyCallback tests CgoFrames and CallbackFrames. It must run in a callback from C that a shallow Go stack led to.
func VerifyCallback() {
	frames := shallowStack()
	if !hasCgoStub(frames) {
		CgoFrames.Fail()
	}
	if !calibrateWalk(frames) {
		CallbackFrames.Fail()
	}
}

func indexOfCgoCall(frames []Frame) int {
	return slices.IndexFunc(frames, func(f Frame) bool { return f.Function == cgoCaller })
}

// hasCgoStub reports whether exactly one of cgo's frames lies between the runtime and the function that called C.
func hasCgoStub(frames []Frame) bool {
	caller, found := CallerOfC(frames)
	return found && IsCgo(frames[indexOfCgoCall(frames)+1]) && !IsCgo(caller)
}

// CallerOfC returns the innermost Go function on a stack that called C.
func CallerOfC(frames []Frame) (caller Frame, found bool) {
	call := indexOfCgoCall(frames)
	if call < 0 || call+2 >= len(frames) {
		return Frame{}, false
	}
	return frames[call+2], true // call+1 is cgo's stub
}

// IsCgo reports whether cgo wrote a Go function.
func IsCgo(f Frame) bool {
	return strings.HasPrefix(f.Function, "_cgoexp_") || strings.HasPrefix(path.Base(f.File), "_cgo_")
}

// IsCgoNative reports whether a C function in the program is cgo's or the runtime's.
func IsCgoNative(function string) bool {
	return hasPrefix(function, "_cgo", "runtime.", "crosscall", "threadentry", "_start")
}
