package render

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gpumem/gpumem/internal/stack"
)

// PackageDir is where go test started the binary. Call it before a test can change that.
var PackageDir = sync.OnceValue(func() string {
	dir, _ := os.Getwd() // without it, paths are printed whole
	return dir
})

// openable is a source file as an editor finds it: by its name if it is the package's, as go test prints it, and else by its whole path.
func openable(file string) string {
	if !filepath.IsAbs(file) {
		file = untrimmed(file)
	}
	if filepath.Dir(file) == PackageDir() {
		return filepath.Base(file)
	}
	return file
}

// untrimmed undoes -trimpath for the user's module and for the module cache.
func untrimmed(file string) string {
	home, _ := os.UserHomeDir()
	cached := filepath.Join(cmp.Or(os.Getenv("GOMODCACHE"), filepath.Join(cmp.Or(os.Getenv("GOPATH"), filepath.Join(home, "go")), "pkg/mod")), file)
	if inModule, ok := strings.CutPrefix(file, stack.MainModule()+"/"); ok {
		for dir := PackageDir(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
				return filepath.Join(dir, inModule)
			}
		}
	}
	if _, err := os.Stat(cached); err == nil {
		return cached
	}
	return file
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
	return Line(f.Function[strings.LastIndexByte(f.Function, '/')+1:])
}

// Place is a frame's file and line, or its library.
func Place(f stack.Frame) string {
	if f.File == "" {
		return Line(f.Library)
	}
	return fmt.Sprintf("%s:%d", Line(openable(f.File)), f.Line)
}

// trail is the inner end of a site's stack on one line.
func trail(site *stack.Site) string {
	const most = 6
	places := []string{site.API}
	for i, f := range stack.Fold(site.Shown()) {
		if i < most {
			places = append(places, cmp.Or(Place(f), Function(f)))
		}
	}
	return strings.Join(places, " <- ")
}

// Where is the innermost of the user's lines at a site, or else the outermost place.
func Where(site *stack.Site) string {
	f, ok := site.UsersLine()
	if frames := site.Shown(); !ok && len(frames) > 0 {
		f, ok = frames[len(frames)-1], true
	}
	if ok {
		return cmp.Or(Place(f), Function(f))
	}
	return "a native thread"
}

// stripped says how to get the lines of the first native file among sites that has none, or "".
func stripped(sites []*stack.Site) string {
	for _, site := range sites[:min(len(sites), MaxRows)] {
		if file := site.Stripped(); file == stack.ProgramName {
			return "for the lines of the C code in this binary, run go test with -ldflags='-s=false -w=false'"
		} else if file != "" {
			return fmt.Sprintf("for the lines in %s, build it with -g and do not strip it", Line(file))
		}
	}
	return ""
}
