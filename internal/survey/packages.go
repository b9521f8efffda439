package survey

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

type goPackage struct {
	ImportPath, Dir           string
	TestGoFiles, XTestGoFiles []string
	Deps                      []string
	Error                     *struct{ Err string }
}

func goList(ctx context.Context, args ...string) (packages []goPackage, err error) {
	out, err := goOutput(ctx, append([]string{"list", "-e"}, args...)...)
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var p goPackage
		err = decoder.Decode(&p)
		packages = append(packages, p)
	}
	return packages, err
}

// writeOverlay adds the checks to the command's packages, on top of the user's own overlay, and returns the flag for go test.
func writeOverlay(ctx context.Context, c *command, dir, moduleCache string) (string, error) {
	o, flags := &overlay{Dir: dir, Replace: map[string]string{}}, c.selecting
	if path := c.values["overlay"]; path != "" {
		var theirs overlay
		text, err := os.ReadFile(path)
		if err = cmp.Or(err, json.Unmarshal(text, &theirs)); err != nil {
			return "", fmt.Errorf("-overlay: %w", err)
		}
		for from, to := range theirs.Replace {
			from, _ = filepath.Abs(from) // as go does, which reports it if that fails
			o.Replace[from] = to
		}
		flags = append(slices.Clip(flags), "-overlay="+path)
	}
	library, err := goList(ctx, slices.Concat(flags, []string{"-json=Deps,Error", libraryPackage})...)
	if err == nil && library[0].Error != nil {
		err = errors.New(library[0].Error.Err)
	}
	if err != nil {
		return "", fmt.Errorf("%w\nRun this in a module that has gpumem as a tool: go get -tool github.com/gpumem/gpumem/cmd/gpumem", err)
	}
	packages, err := goList(ctx, slices.Concat(flags, []string{"-json=ImportPath,Dir,TestGoFiles,XTestGoFiles"}, c.packages)...)
	if err != nil {
		return "", err
	}
	for _, p := range packages {
		if p.ImportPath == libraryPackage || slices.Contains(library[0].Deps, p.ImportPath) {
			continue // its tests cannot import the library
		}
		if moduleCache != "" && strings.HasPrefix(p.Dir, moduleCache+string(os.PathSeparator)) {
			return "", fmt.Errorf("%s is in the module cache, where go allows no overlay; check out its source, and add that with go work use", p.ImportPath)
		}
		if err := errors.Join(o.add(p.ImportPath, p.Dir, p.TestGoFiles), o.add(p.ImportPath, p.Dir, p.XTestGoFiles)); err != nil {
			return "", err
		}
	}
	path, err := o.write()
	return "-overlay=" + path, err
}
