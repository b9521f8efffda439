package check

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// maxPictures bounds the disk that one test's failures take.
const maxPictures = 100

// draw writes a failure's chart and profile. The verdict is in already, and nothing here changes it.
func draw(t testing.TB, v *verdict.Verdict) {
	t.Helper()
	if v.Outcome.Gauge != nil {
		return // counters give neither a curve nor a stack
	}
	kept, parent := goruntime.TestFlag("test.artifacts") == "true", os.Getenv("GOTMPDIR")
	if kept {
		parent = cmp.Or(goruntime.TestFlag("test.outputdir"), ".")
	}
	// ArtifactDir ends the test if it cannot make its folder, so try one beside it first.
	trial, err := os.MkdirTemp(parent, "gpumem")
	if err != nil {
		t.Log(render.Pictures("", err))
		return
	}
	_ = os.Remove(trial) // an empty folder does no harm
	stem, err := Draw(t.ArtifactDir(), t.Name(), v)
	if kept {
		t.Log(render.Pictures(stem, err))
	}
}

// Draw writes the pictures of a verdict that has a finding into a folder, and returns their name without an extension.
func Draw(dir, title string, v *verdict.Verdict) (stem string, err error) {
	profile := func(w io.Writer) error { return render.Profile(w, v.Leaks, v.Outcome.Sites) }
	return writePictures(dir, render.NewChart(title, v).SVG, profile)
}

// writePictures takes the first name that is free, and returns it without an extension.
func writePictures(dir string, chart, profile func(io.Writer) error) (stem string, err error) {
	stem = filepath.Join(dir, "gpumem")
	for n := 2; ; n++ {
		err = writeNew(stem+".svg", chart)
		if !errors.Is(err, fs.ErrExist) {
			break
		}
		if n > maxPictures {
			return "", fmt.Errorf("this test has %d already", maxPictures)
		}
		stem = filepath.Join(dir, fmt.Sprint("gpumem-", n))
	}
	if err != nil {
		return "", err
	}
	return stem, writeNew(stem+".pprof", profile)
}

func writeNew(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
