package stack

import (
	"cmp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/gpumem/gpumem/internal/known"
)

var build = sync.OnceValue(func() *debug.BuildInfo {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info
	}
	return &debug.BuildInfo{}
})

// MainModule returns the path of the user's module, or "".
func MainModule() string { return build().Main.Path }

// packageOf returns the import path of a Go function's package. A package's external tests count as part of it.
func packageOf(function string) string {
	name := withoutTypeArguments(function)
	afterSlash := strings.LastIndexByte(name, '/') + 1
	last, _, _ := strings.Cut(name[afterSlash:], ".")
	return name[:afterSlash] + strings.ReplaceAll(strings.TrimSuffix(last, "_test"), "%2e", ".")
}

// moduleOf returns the module of a Go frame, or "" for the user's.
func moduleOf(f Frame) string {
	pkg := packageOf(f.Function)
	holds := func(module string) bool { return pkg == module || strings.HasPrefix(pkg, module+"/") }
	var dependency string // modules can nest, and the longest path wins
	for _, dep := range build().Deps {
		if holds(dep.Path) && len(dep.Path) > len(dependency) {
			dependency = dep.Path
		}
	}
	inMainModule := holds(MainModule()) && len(MainModule()) >= len(dependency)
	parts := strings.Split(pkg, "/")
	switch {
	case inMainModule, strings.HasSuffix(f.File, "_test.go"), pkg == "main", pkg == "command-line-arguments":
		return ""
	case dependency != "":
		return dependency
	case !strings.Contains(parts[0], "."):
		return "std"
	default: // the binary does not list it, so guess at host/owner/name
		return strings.Join(parts[:min(len(parts), 3)], "/")
	}
}

// vendorOf returns whose a native frame is, or "" if it may be the user's.
func vendorOf(f Frame) string {
	if library := known.Of(f.Library); library != nil {
		return library.Name
	}
	if known.IsNVIDIA(f.Library) || isCUDARuntime(f) {
		return "NVIDIA"
	}
	return ""
}

// isCUDARuntime also knows a runtime that is linked statically, by names such as cudaMalloc that have no line.
func isCUDARuntime(f Frame) bool {
	if known.IsRuntime(f.Library) || hasPrefix(f.Function, "libcudart_static", "__cudart") {
		return true
	}
	rest, isCUDA := strings.CutPrefix(f.Function, "cuda")
	return isCUDA && rest != "" && unicode.IsUpper(rune(rest[0])) && f.File == ""
}

// isLibraryHeader reports whether a file is a header of the system's or a framework's, whose code gets inlined.
func isLibraryHeader(file string) bool {
	installed := strings.HasPrefix(file, "/usr/") || strings.Contains(file, "cuda") || strings.Contains(file, "torch")
	return installed && strings.Contains(file, "/include/")
}

// IsUsers reports whether a frame is a line of the user's module, or of native code that may be theirs.
func (f Frame) IsUsers() bool {
	if f.Library == "" {
		return moduleOf(f) == ""
	}
	return f.File != "" && !isLibraryHeader(f.File) && vendorOf(f) == ""
}

// owner is the same for frames that fold together.
func (f Frame) owner() string {
	if f.Library == "" {
		return moduleOf(f)
	}
	return cmp.Or(vendorOf(f), f.Library)
}

// Fold keeps the user's frames, and of each other module or library the one by which it was entered.
func Fold(frames []Frame) (folded []Frame) {
	for len(frames) > 0 {
		n := 1
		for owner := frames[0].owner(); n < len(frames) && frames[n].owner() == owner; {
			n++
		}
		folded = append(folded, foldRun(frames[:n])...)
		frames = frames[n:]
	}
	return folded
}

// foldRun folds consecutive frames that have the same owner.
func foldRun(run []Frame) []Frame {
	if users := slices.DeleteFunc(slices.Clone(run), func(f Frame) bool { return !f.IsUsers() }); len(users) > 0 {
		return users
	}
	named := slices.DeleteFunc(slices.Clone(run), func(f Frame) bool { return f.Function == "" })
	switch n := len(named); {
	case n == 0:
		return run[:1]
	case n > 1 && run[0].Library != "" && vendorOf(run[0]) == "":
		return []Frame{named[0], named[n-1]} // it may be the user's, built without lines
	default:
		return named[n-1:]
	}
}

// Shown returns the frames of a Report: those of Go, and the native ones folded.
func (s *Site) Shown() []Frame {
	return s.shown.get(func() []Frame {
		frames := s.Frames()
		native := len(frames) - len(s.goFrames())
		return slices.Clip(append(Fold(frames[:native]), frames[native:]...))
	})
}
