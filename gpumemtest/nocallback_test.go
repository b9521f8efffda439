//go:build linux && cgo

package gpumemtest_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const nocallbackModel = `package model
/*
#cgo LDFLAGS: -lcuda
#cgo nocallback marked
#include <stdint.h>
int cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuMemAlloc_v2(uint64_t *, uint64_t), cuMemFree_v2(uint64_t);
static uint64_t p;
static uint64_t latest(void) { return p; }
static int plain(uint64_t bytes, _Bool frees) {
	void *ctx;
	return cuDevicePrimaryCtxRetain(&ctx, 0) || cuCtxSetCurrent(ctx) ||
		cuMemAlloc_v2(&p, bytes) || (frees && cuMemFree_v2(p));
}
static int marked(uint64_t bytes, _Bool frees) { return plain(bytes, frees); }
*/
import "C"

func Work(frees bool) {
	if C.plain(100, C._Bool(frees)) != 0 || C.marked(23, C._Bool(frees)) != 0 {
		panic("a driver call failed")
	}
}

func Alloc(bytes uint64) uintptr {
	C.marked(C.uint64_t(bytes), false)
	return uintptr(C.latest())
}`

const nocallbackTests = `package model
import ("testing"; bare "example.com/model/bare"; "github.com/gpumem/gpumem/gpumemtest")
func TestClean(t *testing.T) { gpumemtest.Run(t, func() { Work(true) }, gpumemtest.MaxPeak(100)) }
func TestLeak(t *testing.T) { gpumemtest.Check(t, gpumemtest.Grace(0)); Work(false) }
func TestBesidePool(t *testing.T) {
	gpumemtest.Check(t, gpumemtest.Grace(0))
	pool, slab := gpumemtest.NewPool("arena"), Alloc(64)
	pool.Alloc(slab, 8)
	pool.Free(slab)
	Alloc(77)
}
func TestBare(t *testing.T) { gpumemtest.Run(t, func() { bare.Work(true) }, gpumemtest.MaxPeak(100)) }`

// hiding is a file for package goruntime. It hides from a search what the variable HIDE names.
const hiding = `package goruntime
import "os"

var hidden = os.Getenv("HIDE")

func init() {
	switch hidden {
	case "id":
		searchedWord = func(uintptr) uint64 { return 0 }
	case "frames":
		cgoCaller = "runtime.renamed"
	}
}

func visibleRecord() uintptr {
	if hidden == "record" {
		return 0
	}
	return goroutineAddress()
}`

// writeHidingOverlay writes the files for go's -overlay flag, and returns that flag.
func writeHidingOverlay(t *testing.T, m cudatest.Module) string {
	dir := cudatest.Must(filepath.Abs("../internal/goruntime"))
	replacements := map[string]string{}
	replace := func(name, text string) {
		m.Write(name+".txt", text)
		replacements[filepath.Join(dir, name)] = filepath.Join(m.Dir, name+".txt")
	}
	edit := func(name, old, replacement string) {
		text := string(cudatest.Must(os.ReadFile(filepath.Join(dir, name))))
		if strings.Count(text, old) != 1 {
			t.Fatalf("%s must have %q once", name, old)
		}
		replace(name, strings.Replace(text, old, replacement, 1))
	}
	replace("hiding.go", hiding)
	edit("cgo.go", "copyRecord(true)", `copyRecord(hidden != "flag")`)
	edit("goroutine.go", "return goroutineAddress()", "return visibleRecord()")
	m.Write("overlay.json", string(cudatest.Must(json.Marshal(map[string]any{"Replace": replacements}))))
	return "-overlay=overlay.json"
}

// Here the searches themselves find nothing, in a user's program that calls the driver beneath "#cgo nocallback".
func TestFailedSearchOfGosInternalsCostsNoPlainVerdict(t *testing.T) {
	cudatest.OnlySimulated(t)
	t.Parallel()
	const noTables = "#cgo CFLAGS: -fno-asynchronous-unwind-tables -fno-unwind-tables\n"
	m := cudatest.NewModule(t, map[string]string{
		"model.go":      nocallbackModel,
		"model_test.go": nocallbackTests,
		"bare/model.go": strings.Replace(nocallbackModel, "#cgo", noTables+"#cgo", 1),
	})
	env := append(cudatest.SharedSimulator(t), "CGO_CFLAGS_ALLOW=-fno-unwind-tables")
	output, status := m.Run(env, "go", "test", "-c", "-vet=off", "-o=model.test", writeHidingOverlay(t, m))
	if status != 0 {
		t.Fatal(output)
	}
	for hidden, broken := range map[string]*goruntime.Assumption{
		"nothing": nil,
		"id":      goruntime.GoroutineRecord,
		"flag":    goruntime.CgoCalls,
		"record":  goruntime.CgoCalls,
		"frames":  goruntime.CgoFrames,
	} {
		t.Run(hidden, func(t *testing.T) {
			run := func(tests string) string {
				output, _ := m.Run(append(env, "HIDE="+hidden), "./model.test", "-test.v", "-test.run="+tests)
				return output
			}
			output := run("Clean|Leak")
			cudatest.Contains(t, output, "PASS: TestClean", "FAIL: TestLeak", "leaked 123 B in 2 allocations")
			for _, a := range goruntime.Assumptions {
				named := strings.Contains(output, "gpumem relies on "+a.Name+",")
				equal(t, "whether it names "+a.Name, named, a == broken)
			}
			hasGoLines := strings.Contains(output, "model.Work")
			equal(t, "whether the leak has Go lines", hasGoLines, broken != goruntime.CgoCalls)
			cudatest.Contains(t, run("BesidePool"), "leaked 77 B") // it has the same C frames as the slab
			if broken == goruntime.CgoCalls {                      // no call may enter Go, even where the unwinder gives up
				cudatest.Contains(t, run("Bare"), "PASS: TestBare")
			}
			if t.Failed() {
				t.Log(output)
			}
		})
	}
}
