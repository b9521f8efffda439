package stack

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gpumem/gpumem/internal/goruntime"
)

// Some bindings send every call to a worker goroutine, so all their sites end in the same line. The asker is the
// goroutine that waits for the worker's answer, and its stack has the test's own line. Finding it stops the world.

// maxLookups bounds the calls, after each FindAskers, for which the world is stopped.
const maxLookups = 2000

var askers struct {
	wanted atomic.Pointer[func(*Site) bool]

	sync.Mutex
	lookups int
	sites   map[askedKey]*Site
}

type askedKey struct {
	worker *Site
	asker  string
}

// FindAskers makes WithAsker look for the askers of the sites that are wanted.
func FindAskers(wanted func(*Site) bool) {
	askers.Lock()
	defer askers.Unlock()
	askers.lookups = 0
	askers.sites = map[askedKey]*Site{}
	askers.wanted.Store(&wanted)
}

// WithAsker returns the site of the calling goroutine with its asker's frames beneath its own, or else the site itself.
// The result has the same Line and UsersFunction, so that no verdict and no record depends on finding the asker.
func (s *Site) WithAsker() *Site {
	if askers.wanted.Load() == nil {
		return s
	}
	return s.seekAsker()
}

func (s *Site) seekAsker() *Site {
	isWanted := *askers.wanted.Load()
	if s.Root != goruntime.OtherRoot || s.InTestLiteral || !isWanted(s) {
		return s
	}
	askers.Lock()
	defer askers.Unlock()
	askers.lookups++
	if askers.lookups > maxLookups {
		return s
	}
	candidates := slices.DeleteFunc(goruntime.OtherStacks(), func(other []goruntime.Frame) bool {
		return !s.isAskedBy(other)
	})
	if len(candidates) != 1 {
		return s
	}
	key := askedKey{s, fmt.Sprint(candidates[0])}
	if askers.sites[key] == nil {
		askers.sites[key] = &Site{
			API: s.API, Root: s.Root, Library: s.Library, Uses: s.Uses,
			native: s.native, calls: slices.Concat(s.calls, candidates[0]), worker: s,
		}
	}
	return askers.sites[key]
}

// isAskedBy reports whether a goroutine came from a test file, and is now inside a package that the worker is in too.
func (s *Site) isAskedBy(other []goruntime.Frame) bool {
	inTestFile := func(f goruntime.Frame) bool { return strings.HasSuffix(f.File, "_test.go") }
	innermost := slices.IndexFunc(other, func(f goruntime.Frame) bool {
		return !hasPrefix(f.Function, "runtime.", "sync.", "internal/")
	})
	if innermost < 0 || !slices.ContainsFunc(other, inTestFile) {
		return false
	}
	waitsIn := packageOf(other[innermost].Function)
	isWorkerToo := rootOf(other) == rootOf(s.calls)
	return !isWorkerToo && s.isIn(waitsIn)
}

// rootOf returns the outermost function of a stack that is not plumbing.
func rootOf(frames []goruntime.Frame) string {
	for _, f := range slices.Backward(frames) {
		if !isPlumbing(f) {
			return f.Function
		}
	}
	return ""
}

// AskersLine is UsersLine, but passes over the packages of a worker that has an asker, unless for a test file.
func (s *Site) AskersLine() (Frame, bool) {
	if s.worker != nil {
		for _, f := range s.goFrames() {
			if strings.HasSuffix(f.File, "_test.go") || f.IsUsers() && !s.worker.isIn(packageOf(f.Function)) {
				return f, true
			}
		}
	}
	return s.UsersLine()
}

func (s *Site) isIn(pkg string) bool {
	return slices.ContainsFunc(s.goFrames(), func(f Frame) bool { return packageOf(f.Function) == pkg })
}
