//go:build linux && cgo

package main

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestSummaryNamesCallersAndPassingTestsAreToldNothing(t *testing.T) {
	p := newProject(t, map[string]string{"model_test.go": `package model
import ("os"; "runtime"; "testing")
func weights() { Alloc(100) }
func scratch() { Alloc(30) }
func TestLeak(t *testing.T) { weights(); scratch() }
func drop(n int64) { p := Alloc(n); runtime.SetFinalizer(new(*int), func(**int) { GPU().Free(p) }) }
func TestDropsOne(t *testing.T) { drop(1) }
func TestDropsTwo(t *testing.T) { drop(2) }
func TestNoSwitch(t *testing.T) { if os.Getenv("PYTORCH_CUDA_ALLOC_CONF") != "" { t.Error("it is set") } }`})
	output := p.test(findings, "-v", "PASS: TestNoSwitch",
		"100 B from model.weights model_test.go:3 <- model_test.go:5\n      30 B from model.scratch model_test.go:4")
	omits(t, output, "measured on the simulated device", "only by a finalizer", "torch")
}

// It loads the simulator with dlopen once its check is open, as a purego binding does.
const loadsLate = `package model
/*
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
typedef int (*function)(uintptr_t, uintptr_t, uintptr_t);
static void *driver;
#define CALL(name, a, b, c) ((function)dlsym(driver, name))((uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c))
static int work(void) {
	uintptr_t context, memory, event, total = 0;
	uint32_t read[2];
	int least = 1, greatest = 1;
	float milliseconds = 1;
	driver = dlopen(getenv("DRIVER"), RTLD_NOW);
	return CALL("cuInit", 0, 0, 0) || CALL("cuDevicePrimaryCtxRetain", &context, 0, 0) ||
		CALL("cuCtxSetCurrent", context, 0, 0) || CALL("cuMemAlloc_v2", &memory, 8, 0) ||
		CALL("cuMemsetD32_v2", memory, 7, 2) || CALL("cuMemsetD8_v2", memory, 1, 2) ||
		!CALL("cuMemsetD8_v2", memory, 1, 9) ||
		CALL("cuMemcpyDtoH_v2", read, memory, 8) || read[0] != 0x101 || read[1] != 7 ||
		CALL("cuEventCreate", &event, 0, 0) || CALL("cuEventRecord", event, 0, 0) || CALL("cuEventQuery", event, 0, 0) ||
		CALL("cuEventElapsedTime", &milliseconds, event, event) || milliseconds != 0 ||
		CALL("cuEventDestroy_v2", event, 0, 0) || !CALL("cuEventSynchronize", event, 0, 0) ||
		CALL("cuDeviceTotalMem_v2", &total, 0, 0) || !total ||
		CALL("cuCtxGetStreamPriorityRange", &least, &greatest, 0) || greatest >= least;
}
*/
import "C"
func Work() bool { return C.work() == 0 }`

func TestSimulatorServesABindingThatLoadsItLate(t *testing.T) {
	p := newProject(t, map[string]string{"late.go": loadsLate, "model_test.go": `package model
import "testing"
func TestLeak(t *testing.T) { if !Work() { t.Fatal("a call went wrong") } }`})
	env := cudatest.SharedSimulator(t)
	p.expect(findings, append(env, "DRIVER=libcuda.so.1"), []string{p.tool, "test"}, "leaked 8 B in 1 allocation on")

	_, folder, _ := strings.Cut(env[0], "=")
	p.expect(findings, []string{"DRIVER=" + folder + "/libcuda.so.1"}, []string{p.tool, "test"},
		"gpumem watches another copy; put its folder on LD_LIBRARY_PATH")
}
