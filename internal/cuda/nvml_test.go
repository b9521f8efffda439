//go:build linux && cgo

package cuda_test

import (
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestMissingNVMLIsAnError(t *testing.T) {
	_, err := cuda.NVML("/no/such.so").Processes("a0")
	cudatest.Contains(t, fmt.Sprint(err), "NVML does not start", "/no/such.so: cannot open")
	_, _, err = cuda.NVML("libm.so.6").Memory("a0")
	cudatest.Contains(t, fmt.Sprint(err), "NVML does not start")
}
