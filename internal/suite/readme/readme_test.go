//go:build linux && cgo

// Package readme keeps the README true.
package readme

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const header = `package model

import (
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
)

`

func TestFirstExampleGivesTheOutputShown(t *testing.T) {
	readme := string(cudatest.Must(os.ReadFile("../../../README.md")))
	block := func(language string) string {
		_, rest, _ := strings.Cut(readme, "```"+language+"\n")
		text, _, _ := strings.Cut(rest, "```")
		return text
	}
	output, _ := cudatest.NewModule(t, map[string]string{"model_test.go": header + block("go")}).Run(nil, "go", "test")

	// Only the time and the device's name may differ.
	vague := func(text string) string { return regexp.MustCompile(`(?m) \([^()]*\)$`).ReplaceAllString(text, "") }
	want := vague(strings.TrimPrefix(block("text"), "--- "))
	if want == "" || !strings.Contains(vague(output), want+"FAIL\n") {
		t.Errorf("the README shows\n%s\nbut the test prints\n%s", block("text"), output)
	}
}
