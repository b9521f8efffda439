package simcuda_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestSimulatorMatchesHeaders(t *testing.T) {
	const own = cudatest.Headers(".")
	declaration := regexp.MustCompile(`(?m)^(?:FUNCTION|TWIN)\((\w+),.* "(\d+)"`)
	functions := declaration.FindAllStringSubmatch(own.Read(t, "functions.h"), -1)
	results, _, _ := strings.Cut(own.Read(t, "sim.h"), "#define TRY")
	_, results, _ = strings.Cut(results, "OK = 0,")
	checked := map[string]bool{}
	for _, headers := range cudatest.AllHeaders(t) {
		var conditions []string
		for _, result := range regexp.MustCompile(`(\w+) = (\d+)`).FindAllStringSubmatch(results, -1) {
			conditions = append(conditions, fmt.Sprintf("CUDA_ERROR_%s == %s", result[1], result[2]))
		}
		structs := headers.Read(t, "generated_cuda_meta.h")
		for _, function := range functions {
			name, widths := function[1], function[2]
			match := regexp.MustCompile(`struct ` + name + `_params_st \{([^}]*)\}`).FindStringSubmatch(structs)
			if match == nil {
				continue
			}
			checked[name] = true
			fields := regexp.MustCompile(`(\w+);`).FindAllStringSubmatch(match[1], -1)
			sameCount := fmt.Sprintf("/* %s's arguments */ %d == %d", name, len(fields), len(widths))
			conditions = append(conditions, sameCount)
			for i, field := range fields[:min(len(fields), len(widths))] {
				conditions = append(conditions, fmt.Sprintf("WIDTH(%s_params, %s) == %c", name, field[1], widths[i]))
			}
		}
		headers.Assert(t, conditions)
	}
	if len(checked) != len(functions) {
		t.Errorf("the headers describe %d of the %d functions", len(checked), len(functions))
	}
}
