package render

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/stack"
)

// PackageDir is where go test started the binary, read before any test can change that.
// Without it, paths are printed whole.
var PackageDir, _ = os.Getwd()

// openable is a source file as an editor finds it: by its name if it is the package's,
// as go test prints it, and else by its whole path. A dependency's has only its module's path, unless stacks are full.
func openable(file string) string {
	if !filepath.IsAbs(file) {
		file = untrimmed(file)
	}
	if filepath.Dir(file) == PackageDir {
		return filepath.Base(file)
	}
	if env.FullStacks() {
		return file
	}
	// The usual name serves too, since the binary may have been built on another machine.
	for _, cache := range []string{moduleCache() + "/", "/pkg/mod/"} {
		if _, inCache, found := strings.Cut(file, cache); found && strings.Contains(inCache, "@v") {
			return inCache
		}
	}
	return file
}

// untrimmed undoes -trimpath for the user's module and for the module cache.
func untrimmed(file string) string {
	if inModule, ok := strings.CutPrefix(file, stack.MainModule()+"/"); ok {
		for dir := PackageDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
				return filepath.Join(dir, inModule)
			}
		}
	}
	cached := filepath.Join(moduleCache(), file)
	if _, err := os.Stat(cached); err == nil {
		return cached
	}
	return file
}

func moduleCache() string {
	home, _ := os.UserHomeDir() // without it, a trimmed path stays as it is
	gopath := cmp.Or(os.Getenv("GOPATH"), filepath.Join(home, "go"))
	return cmp.Or(os.Getenv("GOMODCACHE"), filepath.Join(gopath, "pkg/mod"))
}

// Function is a frame's name without its import path, or without its parameters.
func Function(f stack.Frame) string {
	if f.Library != "" {
		name := shortSymbol(cmp.Or(f.Function, "(native code)"))
		if len(name) > 60 {
			name = name[:57] + "..."
		}
		return Line(name)
	}
	return ShortFunction(f.Function)
}

// Place is a frame's file and line, or its library.
func Place(f stack.Frame) string {
	if f.File == "" {
		return Line(f.Library)
	}
	return fmt.Sprintf("%s:%d", Line(openable(f.File)), f.Line)
}

// shortPlace is Place with only the last folder of a dependency's file.
// A toolchain that go has downloaded is in the module cache too, but is no dependency.
func shortPlace(f stack.Frame) string {
	place := Place(f)
	isDependency := strings.Contains(place, "@v") && !strings.Contains(place, "golang.org/toolchain@v")
	if !isDependency || f.IsUsers() {
		return place
	}
	return filepath.Join(filepath.Base(filepath.Dir(place)), filepath.Base(place))
}

// stackOnOneLine is the inner end of a site's stack.
func stackOnOneLine(site *stack.Site) string {
	const most = 6
	places := []string{site.API}
	for i, f := range stack.Brief(site.Shown()) {
		if i < most {
			places = append(places, cmp.Or(Place(f), Function(f)))
		}
	}
	return strings.Join(places, " <- ")
}

// Where is the innermost of the user's lines at a site, or else the outermost place.
func Where(site *stack.Site) string {
	f, ok := site.UsersLine()
	if !ok {
		frames := site.Shown()
		if len(frames) == 0 {
			return "a native thread"
		}
		f = frames[len(frames)-1]
	}
	return cmp.Or(Place(f), Function(f))
}

// whereFrom is Where, and the user's next lines outward, since the first is often a wrapper that all calls share.
func whereFrom(site *stack.Site) string {
	const most = 3
	places := []string{Where(site)}
	if first, ok := site.UsersLine(); ok {
		frames := site.Shown()
		for _, f := range frames[slices.Index(frames, first)+1:] {
			if f.IsUsers() && len(places) < most {
				places = append(places, cmp.Or(Place(f), Function(f)))
			}
		}
	}
	return strings.Join(places, " <- ")
}

// debugInfoHint says how to get the lines of the first native file among sites that has none, or "".
func debugInfoHint(sites []*stack.Site) string {
	for _, site := range sites[:min(len(sites), MaxRows)] {
		file := site.Stripped()
		if file == stack.ProgramName {
			return "for the lines of the C code in this binary, run go test with -ldflags='-s=false -w=false'"
		}
		if file != "" {
			return fmt.Sprintf("for the lines in %s, build it with -g and do not strip it", Line(file))
		}
	}
	return ""
}
