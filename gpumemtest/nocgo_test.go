//go:build !cgo && linux

package gpumemtest_test

import (
	"errors"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func TestWithoutCgoChecksSkip(t *testing.T) {
	_, err := gpumemtest.Measure(func() {})
	if !errors.Is(err, gpumemtest.ErrUnavailable) {
		t.Fatalf("the error is %v", err)
	}
	cudatest.Contains(t, err.Error(), "built without cgo", "CGO_ENABLED=1")
	var inner *testing.T
	t.Run("Check", func(t *testing.T) { inner = t; gpumemtest.Check(t) })
	equal(t, "Skipped", inner.Skipped(), true)
}
