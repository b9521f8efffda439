package goruntime

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// The compiler names a function literal after the function around it, and may put before that
// whatever the function was inlined into:
//
//	model.TestStep.func1            a literal in TestStep
//	model.TestStep.func1.2          a literal in that one
//	model.TestStep-range1           the body of a loop over an iterator
//	model.TestStep.newWorker.func3  a literal in newWorker, which was inlined into TestStep

// These are compiled at first use, and are variables for the tests.
var (
	literalSuffix = lazyRegexp(`(\.(func|gowrap|deferwrap)?\d+|-range\d+)+$`)
	directLiteral = lazyRegexp(`^[^.]+\.([^.]+)\.func\d+(\.(func)?\d+|-range\d+)*$`)
)

func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// LiteralNames is that the name of a function literal tells in which function it is written.
var LiteralNames = &Assumption{
	Name:     "the names of function literals",
	Cost:     "baselines cannot be recorded, known leaks cannot be compared, and any goroutine may be a shared worker",
	selfTest: sampleLiterals,
}

func sampleLiterals() bool {
	plain := call(func() string { return callerName() }) //nolint:gocritic // the literal is the sample
	nested := call(func() string {
		return call(func() string { return callerName() }) //nolint:gocritic // likewise
	})
	inlined := call(inlinedSample())
	var loopBody string
	for range iterateOnce {
		loopBody = callerName()
	}
	const here = "sampleLiterals"
	for _, name := range []string{plain, nested, loopBody} {
		if StableName(name) != here+".func" {
			return false
		}
	}
	return writtenIn(plain) == here && writtenIn(nested) == here && writtenIn(inlined) != here &&
		StableName(inlined) == "inlinedSample.func" && StableName(callerName()) == callerName()
}

func inlinedSample() func() string {
	return func() string { return callerName() } //nolint:gocritic // the literal is the sample
}

//go:noinline
func call(f func() string) string { return f() }

//go:noinline
func iterateOnce(yield func() bool) { yield() }

// StableName names a function in a way that survives edits and build flags. Literals are numbered, and
// prefixed by inlining, so all those of a function Fill become "Fill.func". Other names stay as they are.
func StableName(function string) string {
	around := literalSuffix().ReplaceAllString(function, "")
	if around == function {
		return function
	}
	return around[strings.LastIndexByte(around, '.')+1:] + ".func"
}

// writtenIn returns the name of the top-level function that holds a literal.
// It returns "" for any other function, and for a literal that inlining brought there.
func writtenIn(function string) string {
	match := directLiteral().FindStringSubmatch(function[strings.LastIndexByte(function, '/')+1:])
	if match == nil {
		return ""
	}
	return match[1]
}

// starters are functions that start a goroutine for their caller, or wrap what it runs.
var starters = []string{
	"runtime.", "runtime/pprof.", "sync.(*WaitGroup).", "golang.org/x/sync/errgroup.", benchmarkWorker,
}

// InTestLiteral reports whether a goroutine, given its whole stack, was started
// with a literal that is written in a test function. Such a one is no shared worker.
func InTestLiteral(frames []Frame) bool {
	for _, f := range slices.Backward(frames) {
		if hasPrefix(f.Function, starters...) {
			continue
		}
		around := writtenIn(f.Function)
		isTest := hasPrefix(around, "Test", "Benchmark", "Fuzz", "Example") && around != "TestMain"
		return isTest && strings.HasSuffix(f.File, "_test.go") && LiteralNames.Holds()
	}
	return false
}
