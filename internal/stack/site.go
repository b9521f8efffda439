// Package stack says who is calling: the goroutine, its scope label and its call site.
package stack

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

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
	API      string
	Root     Root
	Inline   bool // its goroutine runs a function literal of a test function, so it is no shared worker
	Labelled bool // it is beneath pprof.Do

	Library              *known.Library // that it is beneath, if any
	DeviceUse, PinnedUse known.Use

	native []Address
	pcs    []uintptr
	calls  []Frame // all Go frames

	frames, shown lazy[[]Frame]
	key, line     lazy[string]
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
func NewSite(api string, frames ...Frame) *Site { return &Site{API: api, calls: frames} }

// Current returns the caller's stack as a site of no driver function.
func Current() *Site { return newSite("", callers(new([MaxDepth]uintptr)), nil) }

func newSite(api string, pcs []uintptr, native []Address) *Site {
	s := &Site{API: api, pcs: pcs, calls: resolve(pcs), native: aboveTheDriver(native)}
	s.Root, s.Inline, s.Labelled = rootOf(s.calls), isInline(s.calls), s.hasFunction("runtime/pprof.Do")
	s.recognise()
	return s
}

func resolve(pcs []uintptr) (frames []Frame) {
	for next, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = next.Next()
		frames = append(frames, Frame{Function: f.Function, File: f.File, Line: f.Line})
	}
	return frames
}

const ownModule = "github.com/gpumem/gpumem/"

func isOwn(f Frame) bool {
	own, ok := strings.CutPrefix(f.Function, ownModule)
	return ok && !strings.HasPrefix(own, "examples/") && !strings.HasSuffix(f.File, "_test.go")
}

func isCgo(f Frame) bool {
	return strings.HasPrefix(f.Function, "_cgoexp_") || strings.HasPrefix(path.Base(f.File), "_cgo_")
}

// goFrames leaves out the frames of the runtime, cgo, package testing and gpumem.
func (s *Site) goFrames() (frames []Frame) {
	for i, f := range s.calls {
		// cgo wraps some calls in a function literal, which stands on its caller's line.
		doubled := i > 0 && i+1 < len(s.calls) && isCgo(s.calls[i-1]) && f.Line == s.calls[i+1].Line && f.File == s.calls[i+1].File
		if !doubled && !isOwn(f) && !isCgo(f) && f.Function != "" && path.Base(f.File) != "_testmain.go" &&
			!hasPrefix(f.Function, "runtime.", "runtime/pprof.", "testing.", "reflect.Value.call", "reflect.Value.Call") {
			frames = append(frames, f)
		}
	}
	return frames
}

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
		for _, a := range s.native {
			if !a.File.Program || s.hasOwnNativeCode() {
				key = fmt.Appendf(key, " %x:%x", a.File.Stamp, a.Offset)
			}
		}
		return string(key)
	})
}

// Line is the same for sites that have the same Go frames and libraries, whichever way native code took to the driver.
func (s *Site) Line() string {
	return s.line.get(func() string { return fmt.Sprint(s.API, s.goFrames(), s.libraries()) })
}

// Has reports whether a Go function of this full name, or this shared library, is on the stack.
// A generic function may be named without its brackets, and a library without its version or ".so".
func (s *Site) Has(name string) bool {
	return s.hasFunction(name) || slices.ContainsFunc(s.native, func(a Address) bool { return NamesLibrary(name, a.library()) }) ||
		!strings.Contains(name, ".") && slices.ContainsFunc(s.native, func(a Address) bool { return a.File.Function(a.Offset) == name })
}

// NamesLibrary reports whether a user's name stands for a library's file.
func NamesLibrary(name, file string) bool {
	name = path.Base(name)
	return file == name || strings.HasPrefix(file, name+".") && strings.Contains(file[:min(len(file), len(name)+3)], ".so")
}

func (s *Site) hasFunction(name string) bool {
	name = withoutTypeArguments(name)
	return slices.ContainsFunc(s.calls, func(f Frame) bool { return withoutTypeArguments(f.Function) == name })
}

func withoutTypeArguments(name string) string {
	if open, shut := strings.IndexByte(name, '['), strings.LastIndexByte(name, ']'); 0 <= open && open < shut {
		return name[:open] + name[shut+1:]
	}
	return name
}

// TestFunction returns the full name of the function that package testing called, or "".
func (s *Site) TestFunction() string {
	frames := s.goFrames()
	if s.Root != Test || len(frames) == 0 {
		return ""
	}
	return frames[len(frames)-1].Function
}

// Panicking reports whether the caller runs beneath a panic, which testing.TB does not tell.
func Panicking() bool { return Current().hasFunction("runtime.gopanic") }
