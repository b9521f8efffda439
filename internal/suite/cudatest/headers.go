package cudatest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Headers is a folder of NVIDIA's headers.
type Headers string

// AllHeaders returns the folders that CUDATEST_HEADERS lists, or skips the test.
func AllHeaders(t *testing.T) (all []Headers) {
	t.Helper()
	for _, dir := range filepath.SplitList(os.Getenv("CUDATEST_HEADERS")) {
		all = append(all, Headers(dir))
	}
	if len(all) == 0 {
		t.Skip("set CUDATEST_HEADERS to folders of NVIDIA's headers, as .ci/run does")
	}
	return all
}

// Read returns the text of a header.
func (h Headers) Read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(string(h), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// Assert fails the test unless every condition is true in C++, given these headers and the extra ones.
func (h Headers) Assert(t *testing.T, conditions []string, extra ...string) {
	t.Helper()
	var source strings.Builder
	for _, name := range append([]string{"stddef.h", "stdio.h", "cuda.h", "cupti.h"}, extra...) {
		fmt.Fprintf(&source, "#include %q\n", name)
	}
	source.WriteString("#define WIDTH(type, field) sizeof(((type *)0)->field)\nint main() {\n")
	for _, condition := range conditions {
		fmt.Fprintf(&source, "if (!(%s)) puts(%[1]q);\n", condition)
	}
	program := filepath.Join(t.TempDir(), "false-conditions")
	compile := exec.Command("c++", "-w", "-I", string(h), "-I", ".", "-o", program, "-x", "c++", "-")
	compile.Stdin = strings.NewReader(source.String() + "}\n")
	output, err := compile.CombinedOutput()
	if err == nil {
		output, err = exec.Command(program).CombinedOutput()
	}
	if err != nil || len(output) > 0 || len(conditions) == 0 {
		t.Errorf("of %d conditions on %s, these fail: %v\n%s", len(conditions), h, err, output)
	}
}
