//go:build linux

package cuda

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCUPTIOfTheDriversVersionComesFirst(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		root + "/conda/lib/libcupti.so.13",
		root + "/venv/lib/python3.12/site-packages/nvidia/cu13/lib/libcupti.so.13",
		root + "/toolkit/targets/x86_64-linux/lib/libcupti.so.12",
		root + "/toolkit/extras/CUPTI/lib64/libcupti.so.12",
		root + "/venv/lib/python3.12/site-packages/nvidia/cuda_cupti/lib/libcupti.so.12",
		root + "/conda/lib/libcupti.so.11.8",
	}
	for _, path := range append([]string{root + "/toolkit/lib64/libcupti.so.14"}, want...) {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("CUDA_HOME", root+"/toolkit")
	t.Setenv("CONDA_PREFIX", root+"/conda")
	t.Setenv("VIRTUAL_ENV", root+"/venv")

	got, tried := SearchCUPTI(13)
	if got[0] != "libcupti.so.13" || !slices.Contains(got, "libcupti.so.11.8") {
		t.Errorf("the loader's own search is not first: %q", got)
	}
	got = slices.DeleteFunc(got, func(path string) bool { return !strings.HasPrefix(path, root) })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if !slices.Contains(tried, root+"/toolkit/lib64: no libcupti of version 11 to 13") {
		t.Errorf("the places tried in vain are %q", tried)
	}
}
