package goruntime

import (
	"bytes"
	"errors"
	"flag"
	"os"
	"reflect"
	"runtime"
	"testing"
	"time"
)

// This file is about how go test drives a test binary, and about the tools of package testing.

// TestFlag returns the value of a flag such as "test.run", or "" if there is no such flag.
func TestFlag(name string) string {
	if f := flag.Lookup(name); f != nil {
		return f.Value.String()
	}
	return ""
}

// These are variables for the tests.
var (
	fuzzWorkerFlag = "test.fuzzworker"
	testLogHeader  = "# test log\n"
)

// FuzzWorkerFlag is that the processes which run a fuzz target's inputs get a flag that says so. IsFuzzWorker tests it.
var FuzzWorkerFlag = &Assumption{
	Name: "the flag -test.fuzzworker",
	Cost: "a check around fuzzing cannot be measured",
}

// IsFuzzWorker reports whether this process runs inputs for another. The flags must have been parsed.
func IsFuzzWorker() bool {
	if flag.Lookup("test.fuzz") != nil && flag.Lookup(fuzzWorkerFlag) == nil {
		FuzzWorkerFlag.Fail()
	}
	return FuzzWorkerFlag.Holds() && TestFlag(fuzzWorkerFlag) == "true"
}

// TestLog is the format of the file in which go test learns which variables a test has read. AddToTestLog tests it.
var TestLog = &Assumption{
	Name: "the format of go test's log of what a test reads",
	Cost: "go test does not cache the result of a package that has CheckMain",
}

// AddToTestLog makes environment variables part of the key under which go test caches this binary's result.
// It is for TestMain, after the tests: package testing logs what is read only while they run.
func AddToTestLog(variables []string) error {
	return addToLog(TestFlag("test.testlogfile"), variables)
}

func addToLog(path string, variables []string) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil // without a log, nothing is cached
	}
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(text, []byte(testLogHeader)) {
		TestLog.Fail()
	}
	if !TestLog.Holds() {
		return os.Remove(path)
	}
	for _, name := range variables {
		text = append(text, "getenv "+name+"\n"...)
	}
	return os.WriteFile(path, text, 0o666)
}

// outsideBubble is a time from package initialisation, which no bubble encloses.
var outsideBubble = time.Now()

// BubbleClock is that only the clock of a synctest bubble has no monotonic part.
var BubbleClock = &Assumption{
	Name:     "the clock of a synctest bubble",
	Cost:     "a check inside a bubble is not refused, although its waits end at once there",
	selfTest: func() bool { return isMonotonic(outsideBubble) },
}

// InBubble reports whether the caller is known to run inside a synctest bubble.
func InBubble() bool { return !isMonotonic(time.Now()) && BubbleClock.Holds() }

// isMonotonic compares with !=, since Equal would not see that Round took the monotonic part away.
func isMonotonic(t time.Time) bool { return t != t.Round(0) }

// AllocsPerRunCode is that the addresses of a function's code can be found from its value.
var AllocsPerRunCode = &Assumption{
	Name: "the place of testing.AllocsPerRun's code",
	Cost: "testing.AllocsPerRun may count allocations of gpumem's own",
	selfTest: func() bool {
		allocsPerRunCode = codeOf("testing.AllocsPerRun", reflect.ValueOf(allocsPerRun).Pointer())
		return allocsPerRunCode.size > 0
	},
}

type codeRange struct{ start, size uintptr }

var (
	allocsPerRunCode codeRange                        // read it only if AllocsPerRunCode holds
	allocsPerRun     any       = testing.AllocsPerRun // a variable for the tests
)

func codeOf(name string, start uintptr) codeRange {
	if runtime.FuncForPC(start).Name() != name {
		return codeRange{}
	}
	end := start
	for f := runtime.FuncForPC(end); f != nil && f.Entry() == start; f = runtime.FuncForPC(end) {
		end++
	}
	return codeRange{start, end - start}
}

// MergeAllocsPerRun gives all return addresses in testing.AllocsPerRun one value. It warms up on one line and
// measures on another, and its measured runs would otherwise pay for our recording of their new call sites.
// It reports whether there were any.
func MergeAllocsPerRun(pcs []uintptr) (found bool) {
	if !AllocsPerRunCode.Holds() {
		return false
	}
	code := allocsPerRunCode
	for i, pc := range pcs {
		if pc-code.start < code.size {
			pcs[i] = code.start + 1
			found = true
		}
	}
	return found
}
