package survey

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// overlay is the file that go's -overlay flag reads. It names the copies that go builds in the place of the test files.
type overlay struct {
	Replace map[string]string
	Dir     string `json:"-"` // for the copies
}

// newOverlay starts as the user's own, whose path may be "".
func newOverlay(dir, theirPath string) (*overlay, error) {
	o := &overlay{Dir: dir, Replace: map[string]string{}}
	if theirPath == "" {
		return o, nil
	}
	var theirs overlay
	text, err := os.ReadFile(theirPath)
	if err = cmp.Or(err, json.Unmarshal(text, &theirs)); err != nil {
		return nil, fmt.Errorf("-overlay: %w", err)
	}
	for from, to := range theirs.Replace {
		from, _ = filepath.Abs(from) // as go does, which reports it if that fails
		o.Replace[from] = to
	}
	return o, nil
}

func (o *overlay) read(path string) ([]byte, error) {
	return os.ReadFile(cmp.Or(o.Replace[path], path))
}

var declaresMain = regexp.MustCompile(`\bfunc\s+TestMain\b`)

// add gives a package's tests their hooks.
func (o *overlay) add(p *goPackage, hasCoroutines bool) error {
	internal, err := o.parse(p.Dir, p.TestGoFiles)
	external, externalErr := o.parse(p.Dir, p.XTestGoFiles)
	all := slices.Concat(internal, external)
	if err = errors.Join(err, externalErr); err != nil || len(all) == 0 {
		return err
	}
	hasMain := o.anyMatches(p, declaresMain.Match)
	for _, group := range [][]*testFile{internal, external} {
		for i, file := range group {
			if i == 0 {
				file.declareHooks()
			}
			hasMain = file.callHooks(slices.Contains(external, file), hasCoroutines) || hasMain
		}
	}
	if !hasMain {
		all[0].addAtEnd(addedMain)
	}
	for _, file := range all {
		if len(file.insertions) > 0 {
			err = errors.Join(err, o.put(file.path, file.rewritten()))
		}
	}
	if len(internal) == 0 && len(p.sources()) > 0 { // or its init could come before ours
		text := fmt.Appendf(nil, "package %s\n\nimport _ %q\n", p.Name, libraryPackage)
		err = errors.Join(err, o.put(filepath.Join(p.Dir, "gpumem_overlay_test.go"), text))
	}
	return err
}

func (o *overlay) parse(dir string, names []string) (files []*testFile, err error) {
	for _, name := range names {
		path := filepath.Join(dir, name)
		text, err := o.read(path)
		if err != nil {
			return nil, err
		}
		if file := parseTestFile(path, text); file != nil {
			files = append(files, file)
		}
	}
	return files, nil
}

// anyMatches reads the files that a package is built from.
func (o *overlay) anyMatches(p *goPackage, matches func(text []byte) bool) bool {
	return slices.ContainsFunc(p.sources(), func(name string) bool {
		text, _ := o.read(filepath.Join(p.Dir, name)) // the compiler reports that
		return matches(text)
	})
}

func (o *overlay) put(path string, text []byte) error {
	file, err := os.CreateTemp(o.Dir, "*.go")
	if err != nil {
		return err
	}
	o.Replace[path] = file.Name()
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

// write returns the path to give to -overlay.
func (o *overlay) write() (string, error) {
	text, err := json.Marshal(o)
	if err != nil {
		return "", err
	}
	path := filepath.Join(o.Dir, "overlay")
	return path, os.WriteFile(path, text, 0o666)
}
