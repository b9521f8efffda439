package main

import (
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestMain(m *testing.M) { cudatest.Main(m) }

func TestShowsTheLeakAndItsFix(t *testing.T) {
	where := "Its kernel doubled 1048576 floats correctly."
	if cudatest.OpenBare(t).Simulated {
		where = "Using the simulated device"
	}
	for cupti, says := range map[string][]string{
		"":    {where, "gpumem: leaked 4 MiB in 1 allocation", "main.go:", "no leak; allocated 8 MiB in 2 allocations"},
		"off": {where, "gpumem: this process's memory grew by", "no leak\n"},
	} {
		t.Run("GPUMEM_CUPTI="+cupti, func(t *testing.T) {
			want := cudatest.Want{Env: []string{"GPUMEM_CUPTI=" + cupti}, Status: "PASS", Says: says}
			cudatest.Child(t, want, func(t *testing.T) {
				if err := run(os.Stdout); err != nil {
					t.Error(err)
				}
			})
		})
	}
}
