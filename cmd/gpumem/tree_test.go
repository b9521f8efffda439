//go:build linux && cgo

package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

var suites = flag.Int("suites", 24, "how many suites the property test generates")

var resultLine = regexp.MustCompile(`(?m)^ *--- (PASS|FAIL|SKIP): (\S+)`)

// resultsIn returns each test's results, in their order.
func resultsIn(output string) map[string][]string {
	results := map[string][]string{}
	for _, match := range resultLine.FindAllStringSubmatch(output, -1) {
		results[match[2]] = append(results[match[2]], match[1])
	}
	return results
}

func TestVerdictsOnGeneratedSuites(t *testing.T) {
	t.Parallel()
	const source = "./testdata/trees"
	run := func(args ...string) (string, int) {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Env = append(os.Environ(), "GPUMEM_DEVICE=sim", "GPUMEM_CUPTI=", "GOFLAGS=")
		output, _ := cmd.CombinedOutput() // the status tells
		return string(output), cmd.ProcessState.ExitCode()
	}
	tool, plain, checked := buildTool(t), filepath.Join(t.TempDir(), "plain"), filepath.Join(t.TempDir(), "checked")
	for builder, binary := range map[string]string{"go": plain, tool: checked} {
		if output, status := run(builder, "test", "-c", "-o", binary, source); status != 0 {
			t.Fatal(output)
		}
	}

	var all sync.WaitGroup
	atOnce := make(chan struct{}, 6) // they mostly wait
	for seed := range *suites {
		atOnce <- struct{}{}
		all.Go(func() {
			defer func() { <-atOnce }()
			flags := []string{"-test.v", "-test.parallel=4", fmt.Sprint("-test.shuffle=", seed), fmt.Sprint("-seed=", seed)}
			command := []string{checked}
			if seed < 4 { // it links anew each time
				command = []string{tool, "test", source}
			}
			own, _ := run(append([]string{plain}, flags...)...)
			output, status := run(append(command, flags...)...)
			for _, fault := range faultsIn(own, output, status) {
				t.Errorf("seed %d: %s", seed, fault)
				cudatest.Show(t, output)
			}
		})
	}
	all.Wait()
}

// faultsIn takes the output of go test's binary, and that of the command.
func faultsIn(own, output string, status int) (faults []string) {
	wantStatus := clean
	want, got := resultsIn(own), resultsIn(output)
	for test, results := range want {
		if strings.Contains(own, "\n"+test+" leaks\n") && results[0] != "FAIL" {
			want[test] = append(results, "FAIL")
		}
		if slices.Contains(want[test], "FAIL") {
			wantStatus = findings
		}
	}
	if len(want) == 0 || !maps.EqualFunc(got, want, slices.Equal) {
		faults = append(faults, fmt.Sprintf("the results are %v, want %v", got, want))
	}
	if status != wantStatus || strings.Contains(output, "as a whole") {
		faults = append(faults, fmt.Sprintf("the status is %d, want %d and no finding in the package", status, wantStatus))
	}
	return faults
}
