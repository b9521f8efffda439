package stack

import (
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

// moduleOf returns the module of a Go frame, or "" for the user's.
func moduleOf(f Frame) string {
	name := withoutTypeArguments(f.Function)
	slash := strings.LastIndexByte(name, '/') + 1
	last, _, _ := strings.Cut(name[slash:], ".")
	pkg := name[:slash] + strings.ReplaceAll(strings.TrimSuffix(last, "_test"), "%2e", ".")
	holds := func(module string) bool { return pkg == module || strings.HasPrefix(pkg, module+"/") }
	var module string
	for _, dep := range build().Deps {
		if holds(dep.Path) && len(dep.Path) > len(module) {
			module = dep.Path
		}
	}
	switch parts := strings.SplitN(pkg, "/", 4); {
	case strings.HasSuffix(f.File, "_test.go"), pkg == "main", pkg == "command-line-arguments", holds(MainModule()) && len(MainModule()) >= len(module):
		return ""
	case module != "":
		return module
	case !strings.Contains(parts[0], "."):
		return "std"
	default:
		return strings.Join(parts[:min(len(parts), 3)], "/")
	}
}

// vendorOf returns whose a native frame is, or "" if it may be the user's.
func vendorOf(f Frame) string {
	rest, runtime := strings.CutPrefix(f.Function, "cuda")
	switch l := known.Of(f.Library); {
	case l != nil:
		return l.Name
	case known.IsNVIDIA(f.Library), strings.HasPrefix(f.Library, "libcudart"), hasPrefix(f.Function, "libcudart_static", "__cudart"),
		runtime && rest != "" && unicode.IsUpper(rune(rest[0])) && f.File == "":
		return "NVIDIA"
	}
	return ""
}

// IsUsers reports whether a frame is a line of the user's module, or of native code that may be theirs.
func (f Frame) IsUsers() bool {
	if f.Library == "" {
		return moduleOf(f) == ""
	}
	header := strings.Contains(f.File, "/include/") && (strings.HasPrefix(f.File, "/usr/") || strings.Contains(f.File, "cuda") || strings.Contains(f.File, "torch"))
	return f.File != "" && !header && vendorOf(f) == ""
}

func (f Frame) owner() string {
	if f.Library == "" {
		return moduleOf(f)
	} else if vendor := vendorOf(f); vendor != "" {
		return vendor
	}
	return f.Library
}

// Fold keeps the user's frames, and of each other module or library the one by which it was entered.
func Fold(frames []Frame) (folded []Frame) {
	for len(frames) > 0 {
		n := 1
		for owner := frames[0].owner(); n < len(frames) && frames[n].owner() == owner; {
			n++
		}
		folded, frames = append(folded, foldRun(frames[:n])...), frames[n:]
	}
	return folded
}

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
