package gpumemtest_test

import (
	"bytes"
	"encoding/xml"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestEachFailureWritesTwoPictures(t *testing.T) {
	const hostile = `<script>&"a"/..`
	inspect := func(t *testing.T, output string) {
		paths := regexp.MustCompile(`(?m)/\S+\.(svg|pprof)$`).FindAllString(output, -1)
		if len(paths) != 4 || paths[0] == paths[2] {
			t.Fatalf("the paths are %q, want two pairs", paths)
		}
		var picture struct {
			Texts []string `xml:"text"`
		}
		if err := xml.Unmarshal(read(t, paths[0]), &picture); err != nil {
			t.Fatal(err)
		}
		equal(t, "the title", picture.Texts[0], t.Name()+"/"+hostile)
		p, err := profile.Parse(bytes.NewReader(read(t, paths[1])))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "the first view", p.DefaultSampleType, "inuse_space")
		totals := map[string]int64{}
		for _, sample := range p.Sample {
			for i, value := range sample.Value {
				totals[p.SampleType[i].Type] += value
			}
		}
		wantTotals := map[string]int64{"inuse_space": 10, "inuse_objects": 1, "alloc_space": 110, "alloc_objects": 2}
		for kind, value := range wantTotals {
			equal(t, kind, totals[kind], value)
		}
	}
	w := want{Flags: []string{"-test.artifacts", "-test.outputdir=" + t.TempDir()}, Status: "FAIL", Then: inspect}
	cudatest.Child(t, w, func(t *testing.T) {
		g := cudatest.Open(t)
		t.Run(hostile, func(t *testing.T) {
			gpumemtest.Check(t)
			gpumemtest.Run(t, func() { g.Free(g.Alloc(100)); g.Alloc(10) })
			t.Cleanup(func() { gpumemtest.Run(t, func() { g.Alloc(1) }) })
		})
	})
}

func TestPassingCheckWritesNothing(t *testing.T) {
	g := cudatest.Open(t)
	gpumemtest.Run(t, func() { g.Free(g.Alloc(1)) })
	files, err := filepath.Glob(filepath.Join(t.ArtifactDir(), "*"))
	if len(files) > 0 || err != nil {
		t.Errorf("it wrote %q: %v", files, err)
	}
}

func TestPicturesNeverChangeAVerdict(t *testing.T) {
	leakAndGoOn := func(t *testing.T, g *cudatest.GPU) {
		gpumemtest.Run(t, func() { g.Alloc(1) })
		t.Log("went on")
	}
	failed := []string{"leaked 1 B", "went on"}
	children(t, map[string]scenario{
		"not kept": {want{Status: "FAIL", Says: failed, Omits: []string{".svg"}}, leakAndGoOn},
		"no folder": {want{Status: "FAIL", Says: append(failed, "/no/such")}, func(t *testing.T, g *cudatest.GPU) {
			equal(t, "the error", os.Setenv("GOTMPDIR", "/no/such"), nil)
			leakAndGoOn(t, g)
		}},
		"folder gone": {
			want{
				Flags:  []string{"-test.artifacts", "-test.outputdir=" + t.TempDir()},
				Status: "FAIL",
				Says:   append(failed, "no pictures"),
			},
			func(t *testing.T, g *cudatest.GPU) {
				equal(t, "the error", os.Remove(t.ArtifactDir()), nil)
				leakAndGoOn(t, g)
			},
		},
	})
}
