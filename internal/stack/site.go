// Package stack says who is calling: the goroutine, its scope label and its call site.
package stack

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Root is what a goroutine was started to do.
type Root uint8

// The roots that matter for attribution.
const (
	Other     Root = iota
	Test           // a test's, benchmark's or fuzz target's own goroutine
	Finalizer      // the runtime's finalizer or cleanup runner
)

// Frame is a Go function, or a native one if Library is set.
type Frame struct {
	Function string
	File     string
	Line     int
	Library  string
}

// Site is one driver function called from one stack. Sites are shared and never change.
type Site struct {
	API  string
	Root Root

	pcs    []uintptr
	once   sync.Once
	frames []Frame // the native frames, and after once the Go frames too
	key    atomic.Pointer[string]
}

// NewSite returns a site with the given frames, innermost first.
func NewSite(api string, frames ...Frame) *Site { return &Site{API: api, frames: frames} }

// Current returns the caller's stack as a site of no driver function.
func Current() *Site { return &Site{pcs: callers(new([MaxDepth]uintptr))} }

func (s *Site) all() []Frame {
	s.once.Do(func() { s.frames = append(s.frames, resolve(s.pcs)...) })
	return s.frames
}

func resolve(pcs []uintptr) (frames []Frame) {
	for next, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = next.Next()
		frames = append(frames, Frame{Function: f.Function, File: f.File, Line: f.Line})
	}
	return frames
}

const module = "github.com/gpumem/gpumem/"

// Frames returns the frames that mean something to a user, innermost first:
// none of the runtime's, cgo's, package testing's or gpumem's own.
func (s *Site) Frames() []Frame {
	return slices.DeleteFunc(slices.Clone(s.all()), func(f Frame) bool {
		if f.Library != "" {
			return false
		}
		if own, ok := strings.CutPrefix(f.Function, module); ok && !strings.HasPrefix(own, "examples/") && !strings.HasSuffix(f.File, "_test.go") {
			return true
		}
		return f.Function == "" || strings.HasPrefix(f.Function, "runtime.") || strings.HasPrefix(f.Function, "runtime/pprof.") ||
			strings.HasPrefix(f.Function, "testing.") || strings.HasPrefix(f.Function, "_cgoexp_") ||
			strings.HasPrefix(path.Base(f.File), "_cgo_") || path.Base(f.File) == "_testmain.go"
	})
}

// Key is the same for sites that look the same to a user. One line of
// Go is several sites if native code takes several ways to the driver.
func (s *Site) Key() string {
	if s.key.Load() == nil {
		s.key.Store(new(fmt.Sprint(s.API, s.Frames())))
	}
	return *s.key.Load()
}

// Has reports whether a function of this full name, or this shared library, is on the stack.
// A library may be named without its version, or without ".so" too.
func (s *Site) Has(name string) bool {
	library := path.Base(name)
	return slices.ContainsFunc(s.all(), func(f Frame) bool {
		return f.Function == name || f.Library != "" &&
			(f.Library == library || strings.HasPrefix(f.Library, library+".") && strings.Contains(f.Library[:min(len(f.Library), len(library)+3)], ".so"))
	})
}

// Library returns the shared library that called the driver, or "".
func (s *Site) Library() string {
	if frames := s.all(); len(frames) > 0 {
		return frames[0].Library
	}
	return ""
}

// TestFunction returns the full name of the function that package testing called, or "".
func (s *Site) TestFunction() string {
	frames := s.Frames()
	if s.Root != Test || len(frames) == 0 {
		return ""
	}
	return frames[len(frames)-1].Function
}

// rootFunction returns the function that a goroutine was started with.
func rootFunction(pcs []uintptr) string {
	frames := resolve(pcs[max(0, len(pcs)-3):])
	if n := len(frames); n >= 2 && frames[n-1].Function == "runtime.goexit" {
		return frames[n-2].Function
	}
	return ""
}

func rootOf(pcs []uintptr) Root {
	switch name := rootFunction(pcs); {
	case name == "runtime.runFinalizers", name == "runtime.runCleanups":
		return Finalizer
	case strings.HasPrefix(name, "testing.") && !strings.HasPrefix(name, "testing.(*B).RunParallel"):
		return Test
	}
	return Other
}

// Panicking reports whether the caller runs beneath a panic, which testing.TB does not tell.
func Panicking() bool {
	return Current().Has("runtime.gopanic")
}
