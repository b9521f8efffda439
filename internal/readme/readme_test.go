//go:build linux && cgo

// Package readme keeps the README true.
package readme

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const header = `package model

import (
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestFirstExampleGivesTheOutputShown(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil {
		t.Skip(err)
	}
	root, dir := must(filepath.Abs("../..")), t.TempDir()
	readme := string(must(os.ReadFile(filepath.Join(root, "README.md"))))
	block := func(language string) string {
		_, rest, _ := strings.Cut(readme, "```"+language+"\n")
		text, _, _ := strings.Cut(rest, "```")
		return text
	}
	for name, text := range map[string]string{
		"model_test.go": header + block("go"),
		"go.mod":        "module example.com/model\ngo 1.26.0\n",
		"go.work":       "go 1.26.0\nuse .\nuse " + strconv.Quote(root) + "\n",
	} {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666))
	}
	cmd := exec.Command("go", "test")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GPUMEM_DEVICE=sim", "GPUMEM_CUPTI=", "GOFLAGS=", "GOWORK="+filepath.Join(dir, "go.work"))
	output, _ := cmd.CombinedOutput() // it is meant to fail

	// Only the time and the device's name may differ.
	vague := func(text string) string { return regexp.MustCompile(`(?m) \([^()]*\)$`).ReplaceAllString(text, "") }
	if want := vague(block("text")); want == "" || !strings.Contains(vague(string(output)), want+"FAIL\n") {
		t.Errorf("the README shows\n%s\nbut the test prints\n%s", block("text"), output)
	}
}
