package stack

import (
	"path"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
)

// Address is a call in native code. It stays valid when its library is unloaded.
type Address struct {
	File   *Object
	Offset uint64
}

func (a Address) library() string {
	if a.File.Program {
		return ProgramName
	}
	return path.Base(a.File.Path)
}

// ProgramName is the Library of native code that is linked into the program.
const ProgramName = "(this binary)"

func isSystem(a Address) bool {
	return hasPrefix(a.library(), "libc.so", "libc-", "libpthread", "libstdc++", "libgcc_s", "ld-linux")
}

// aboveTheDriver drops our callback, the driver and the system's libraries.
func aboveTheDriver(native []Address) []Address {
	if first := slices.IndexFunc(native, func(a Address) bool { return !a.File.Program }); first >= 0 && !isSystem(native[first]) {
		native = native[first:]
	}
	return slices.DeleteFunc(native, func(a Address) bool { return isSystem(a) || hasPrefix(a.library(), "libcuda.so", "libcupti.so") })
}

func (s *Site) libraries() (files []string) {
	for _, a := range s.native {
		if !a.File.Program && !slices.Contains(files, a.library()) {
			files = append(files, a.library())
		}
	}
	return files
}

// Caller returns the shared library that called the driver or the CUDA runtime, or "".
func (s *Site) Caller() string {
	for _, file := range s.libraries() {
		if !strings.HasPrefix(file, "libcudart") {
			return file
		}
	}
	return ""
}

// recognise is the one use of symbols outside a report: what a known library's memory is for decides how it counts.
func (s *Site) recognise() {
	beneath := known.Stack{Caller: s.Caller()}
	for _, a := range s.native {
		l := known.Of(a.library())
		if s.Library == nil {
			s.Library = l
		}
		if l != nil && l == s.Library && hasPrefix(s.API, "cuMemAlloc", "cuMemHost", "cuMemCreate") {
			beneath.Functions = append(beneath.Functions, a.File.Function(a.Offset))
		}
	}
	if beneath.Functions != nil {
		s.DeviceUse, s.PinnedUse = s.Library.Uses(beneath, strings.HasSuffix(s.API, "Async"))
	}
}

// hasOwnNativeCode reports whether the program's native frames may be the user's, and more than cgo's two.
func (s *Site) hasOwnNativeCode() bool {
	if binding, ok := goruntime.CallerOfC(s.calls); ok && isOwn(binding) {
		return false
	}
	count := 0
	for _, a := range s.native {
		if a.File.Program {
			count++
		}
	}
	return count > 2 || count > 0 && len(s.calls) == 0
}

func (s *Site) nativeFrames() (frames []Frame) {
	own := s.hasOwnNativeCode()
	for _, a := range s.native {
		if a.File.Program && !own {
			continue
		}
		name := a.File.Function(a.Offset)
		if a.File.Program && strings.HasPrefix(name, "enter_cu") {
			frames = nil // all so far were the simulator's and ours
		} else if !a.File.Program || name != "" && !goruntime.IsCgoNative(name) {
			for _, line := range a.File.Lines(a.Offset) {
				frames = append(frames, Frame{line.Function, line.File, line.Line, a.library()})
			}
		}
	}
	return frames
}

// Stripped returns a file on the stack that may be the user's and gives no lines, or "".
func (s *Site) Stripped() string {
	lines := map[string]bool{}
	binding, called := goruntime.CallerOfC(s.calls)
	for _, f := range s.Frames() {
		lines[f.Library] = lines[f.Library] || f.File != ""
	}
	for _, a := range s.native {
		if file := a.library(); !lines[file] && vendorOf(Frame{Library: file}) == "" && (!a.File.Program || s.hasOwnNativeCode() && (!called || fromGo(binding).IsUsers())) {
			return file
		}
	}
	return ""
}
