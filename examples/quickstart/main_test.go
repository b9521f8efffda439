package main

import (
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/cudatest"
)

func TestShowsTheLeakAndItsFix(t *testing.T) {
	cudatest.Prepare()
	where := "Its kernel doubled [1 2 3 4] to [2 4 6 8]."
	if cudatest.Open(t).Simulated {
		where = "Using the simulated device"
	}
	var output strings.Builder
	if err := run(&output); err != nil {
		t.Fatal(err)
	}
	cudatest.Contains(t, output.String(), where, "gpumem: leaked 16 B in 1 allocation", "main.go:", "no leak; allocated 32 B in 2 allocations")
}
