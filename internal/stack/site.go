package stack

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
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
	API           string
	Root          goruntime.Root
	InTestLiteral bool // its goroutine runs a function literal of a test function, so it is no shared worker
	Labelled      bool // it is beneath pprof.Do
	Partial       bool // its Go frames are unknown, so it may stand for many lines of the program

	Library *known.Library // that it is beneath, if any
	Uses    known.Uses     // what comes from here is for, to that library

	native []Address         // innermost first, from above the driver
	calls  []goruntime.Frame // all Go frames
	worker *Site             // the same without the frames that WithAsker added, or nil

	frames, shown lazy[[]Frame]
	key, line     lazy[string]
	purpose       lazy[known.Purpose]
}

type lazy[T any] struct {
	once  sync.Once
	value T
}

func (l *lazy[T]) get(compute func() T) T {
	l.once.Do(func() { l.value = compute() })
	return l.value
}

// NewSite returns a site with the given frames, innermost first.
func NewSite(api string, frames ...goruntime.Frame) *Site { return &Site{API: api, calls: frames} }

// Current returns the caller's stack as a site of no driver function.
func Current() *Site { return newSite("", callers(new(stackBuffer)), nil) }

func newSite(api string, pcs []uintptr, native []Address) *Site {
	s := &Site{API: api, calls: goruntime.Frames(pcs), native: aboveTheDriver(native)}
	s.Root = goruntime.RootOf(s.calls)
	s.InTestLiteral = goruntime.InTestLiteral(s.calls)
	s.Labelled = s.hasFunction("runtime/pprof.Do")
	s.recognise()
	return s
}

const ownModule = "github.com/gpumem/gpumem/"

// isOwn reports whether a frame is gpumem's, and no example or test of it.
func isOwn(f goruntime.Frame) bool {
	own, ok := strings.CutPrefix(f.Function, ownModule)
	return ok && !strings.HasPrefix(own, "examples/") && !strings.HasSuffix(f.File, "_test.go")
}

// isPlumbing reports whether a frame is the runtime's, cgo's, package testing's or gpumem's.
func isPlumbing(f goruntime.Frame) bool {
	return f.Function == "" || isOwn(f) || goruntime.IsCgo(f) || path.Base(f.File) == "_testmain.go" ||
		hasPrefix(f.Function, "runtime.", "runtime/pprof.", "testing.", "reflect.Value.call", "reflect.Value.Call")
}

// isCgoWrapper reports whether a frame is the literal in which cgo wraps some calls. It stands on its caller's line.
func isCgoWrapper(calls []goruntime.Frame, i int) bool {
	if i == 0 || i+1 == len(calls) {
		return false
	}
	f, caller := calls[i], calls[i+1]
	return goruntime.IsCgo(calls[i-1]) && f.Line == caller.Line && f.File == caller.File
}

// goFrames returns the Go frames that mean something to a user.
func (s *Site) goFrames() (frames []Frame) {
	for i, f := range s.calls {
		if !isPlumbing(f) && !isCgoWrapper(s.calls, i) {
			frames = append(frames, fromGo(f))
		}
	}
	return frames
}

func fromGo(f goruntime.Frame) Frame { return Frame{Function: f.Function, File: f.File, Line: f.Line} }

func hasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// Frames returns all frames that mean something to a user, innermost first. It may read
// the symbols of native code, so it is for reporting. The caller must not change the result.
func (s *Site) Frames() []Frame {
	return s.frames.get(func() []Frame { return slices.Clip(append(s.nativeFrames(), s.goFrames()...)) })
}

// Key is the same for sites that have the same frames.
func (s *Site) Key() string {
	return s.key.get(func() string {
		key := []byte(s.Line())
		if s.worker != nil {
			key = fmt.Append(key, s.goFrames())
		}
		for _, a := range s.native {
			if !a.File.Program || s.hasUsersNativeCode() {
				key = fmt.Appendf(key, " %x:%x", a.File.Stamp, a.Offset)
			}
		}
		return string(key)
	})
}

// Line is the same for sites that have the same Go frames and libraries,
// whichever way native code took to the driver.
func (s *Site) Line() string {
	if s.worker != nil {
		return s.worker.Line()
	}
	return s.line.get(func() string { return fmt.Sprint(s.API, s.goFrames(), s.libraries()) })
}

// Has reports whether a Go function of this full name, a native function, or a shared library is on the stack.
// A generic function may be named without its brackets, and a library without its version or ".so".
func (s *Site) Has(name string) bool {
	inLibrary := func(a Address) bool { return namesLibrary(name, a.library()) }
	if s.hasFunction(name) || slices.ContainsFunc(s.native, inLibrary) {
		return true
	}
	mayBeNative := !strings.Contains(name, ".") // only then are the symbols worth reading
	return mayBeNative && slices.ContainsFunc(s.native, func(a Address) bool { return a.function() == name })
}

// namesLibrary reports whether a user's name stands for a library's file:
// "libcufft" and "libcufft.so" both do for "libcufft.so.11".
func namesLibrary(name, file string) bool {
	name = path.Base(name)
	version, isPrefix := strings.CutPrefix(file, name+".")
	return file == name || isPrefix && (strings.Contains(name, ".so") || strings.HasPrefix(version, "so"))
}

func (s *Site) hasFunction(name string) bool {
	name = withoutTypeArguments(name)
	return slices.ContainsFunc(s.calls, func(f goruntime.Frame) bool {
		return withoutTypeArguments(f.Function) == name
	})
}

func withoutTypeArguments(name string) string {
	open, shut := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']')
	if 0 <= open && open < shut {
		return name[:open] + name[shut+1:]
	}
	return name
}
