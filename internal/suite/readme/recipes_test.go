//go:build linux && cgo

package readme

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// recipesIn returns the blocks of shell commands in a page of the manual that run the command.
func recipesIn(page string) (recipes []string) {
	text := string(cudatest.Must(os.ReadFile(filepath.Join(checkout, page))))
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		if strings.Contains(block[1], "go tool gpumem") {
			recipes = append(recipes, strings.ReplaceAll(block[1], "/path/to/clone", `"$CLONE"`))
		}
	}
	return recipes
}

var checkout = cudatest.Must(filepath.Abs("../../.."))

func TestEveryRecipeForTheCommandWorks(t *testing.T) {
	const clean = `package model
import ("testing"; "github.com/gpumem/gpumem/cudaglue")
func TestClean(t *testing.T) { ctx := cudaglue.ForTest(t); p, _ := ctx.Alloc(8); ctx.Free(p) }`
	recipes := append(recipesIn("README.md"), recipesIn("docs/repository.md")...)
	var setUp string
	for _, recipe := range recipes {
		if strings.Contains(recipe, "go mod edit") {
			setUp = recipe
		}
	}
	if setUp == "" {
		t.Fatal("the README does not say how to add gpumem to a module")
	}
	for _, recipe := range recipes {
		first, _, _ := strings.Cut(recipe, "\n")
		t.Run(first, func(t *testing.T) {
			t.Parallel()
			script, want := setUp+recipe, "1 used the GPU"
			if strings.Contains(recipe, "go work init") {
				script = recipe
			} else if recipe == setUp {
				script, want = recipe, "simulated"
			}
			m := cudatest.NewModule(t, map[string]string{"model_test.go": clean})
			output, status := m.Run([]string{"GOWORK=", "CLONE=" + checkout}, "sh", "-ec", "rm go.work\n"+script)
			if status != 0 || !strings.Contains(output, want) {
				t.Errorf("it ended with %d, and should have said %q:\n%s", status, want, output)
			}
		})
	}
}
