package survey

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func goOutput(ctx context.Context, args ...string) ([]byte, error) {
	out, err := exec.CommandContext(ctx, "go", args...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = errors.New(strings.TrimSpace(string(failed.Stderr)))
	}
	return out, err
}

// goPackage is what go list says of one.
type goPackage struct {
	ImportPath, Name, Dir, ForTest string
	Standard, DepOnly              bool
	GoFiles, CgoFiles              []string
	TestGoFiles, XTestGoFiles      []string
	Deps                           []string
	Module                         *goModule
	Error                          *struct{ Err string }
}

const listedFields = "-json=ImportPath,Name,Dir,ForTest,Standard,DepOnly," +
	"GoFiles,CgoFiles,TestGoFiles,XTestGoFiles,Deps,Module"

type goModule struct {
	Path, Version string
	Replace       *goModule
}

func (p *goPackage) sources() []string { return slices.Concat(p.GoFiles, p.CgoFiles) }

func goList(ctx context.Context, args ...string) (packages []*goPackage, err error) {
	out, err := goOutput(ctx, append([]string{"list", "-e"}, args...)...)
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		p := new(goPackage)
		err = decoder.Decode(p)
		packages = append(packages, p)
	}
	return packages, err
}

// build is the command's packages, with all that their test binaries are made of.
type build struct {
	*overlay
	packages []*goPackage
	byPath   map[string]*goPackage
	library  []string // the packages that the hooks need
	habitsOf map[*goPackage]habits
}

func listBuild(ctx context.Context, c *command, o *overlay) (*build, error) {
	flags := c.selecting
	if path := c.values["overlay"]; path != "" {
		flags = append(slices.Clip(flags), "-overlay="+path)
	}
	library, err := goList(ctx, slices.Concat(flags, []string{"-json=Deps,Error", libraryPackage})...)
	if err == nil && library[0].Error != nil {
		err = errors.New(library[0].Error.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nRun this in a module that has gpumem as a tool: "+
			"go get -tool github.com/gpumem/gpumem/cmd/gpumem", err)
	}
	b := &build{overlay: o, byPath: map[string]*goPackage{}, habitsOf: map[*goPackage]habits{}}
	b.library = append(library[0].Deps, libraryPackage) //nolint:gocritic // the list is ours
	b.packages, err = goList(ctx, slices.Concat(flags, []string{"-deps", "-test", listedFields}, c.packages)...)
	for _, p := range b.packages {
		b.byPath[p.ImportPath] = p
	}
	return b, err
}

// addHooks rewrites the tests of the packages that were asked for, and notes in the settings what it learns of them.
func (b *build) addHooks(s *settings, moduleCache string) error {
	for _, p := range b.packages {
		if p.DepOnly || p.ForTest != "" || len(p.TestGoFiles)+len(p.XTestGoFiles) == 0 {
			continue
		}
		if slices.Contains(b.library, p.ImportPath) { // its tests cannot import the library
			s.Unchecked = append(s.Unchecked, p.Dir)
			continue
		}
		if moduleCache != "" && strings.HasPrefix(p.Dir, moduleCache+string(os.PathSeparator)) {
			return fmt.Errorf("%s is in the module cache, where go allows no overlay; "+
				"check out its source, and add that with go work use", p.ImportPath)
		}
		h := b.habitsOfBinary(p)
		if h.setsVariable && h.namesSetting {
			s.TraceLate = append(s.TraceLate, p.ImportPath)
		}
		if err := b.add(p, h.hasCoroutines); err != nil {
			return err
		}
	}
	return nil
}
