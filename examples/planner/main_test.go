package planner

import (
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// This falls back on the simulator. Your own tests need no such line.
func TestMain(m *testing.M) { cudatest.Main(m) }
