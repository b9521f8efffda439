package gpumemtest

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/verdict"
)

// maxPictures bounds the disk that one test's failures take.
const maxPictures = 100

// draw writes a failure's chart and profile. The verdict is in already, and nothing here changes it.
func (r *result) draw(t testing.TB) {
	t.Helper()
	if r.outcome.Gauge != nil {
		return // counters give neither a curve nor a stack
	}
	var dir string
	apart(func() { dir = t.ArtifactDir() }) // which ends its goroutine if it cannot make the folder
	if dir == "" {
		return
	}
	headline, _, _ := strings.Cut(r.Failure, "\n")
	chart := render.Chart{Title: t.Name(), Verdict: headline, Result: r.outcome.Result, Limit: r.limits.Leak, LimitName: "MaxLeak"}
	if r.limits.Peak != verdict.Unlimited {
		chart.Limit, chart.LimitName = r.limits.Peak, "MaxPeak"
	}
	stem, err := writePictures(dir, chart.SVG, func(w io.Writer) error { return render.Profile(w, r.Leaks, r.outcome.Sites) })
	if kept := flag.Lookup("test.artifacts"); kept == nil || kept.Value.String() != "true" {
		return
	}
	if err != nil {
		t.Logf("gpumem: no pictures of this failure: %v", err)
	} else {
		t.Logf("gpumem: open the chart in a browser, and the profile with go tool pprof:\n  %s.svg\n  %[1]s.pprof", render.Line(stem))
	}
}

// writePictures takes the first name that is free, and returns it without an extension.
func writePictures(dir string, chart, profile func(io.Writer) error) (stem string, err error) {
	stem = filepath.Join(dir, "gpumem")
	for n := 2; ; n++ {
		if err = writeNew(stem+".svg", chart); !errors.Is(err, fs.ErrExist) {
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
