package heap

import (
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/cudatest"
)

func TestMain(m *testing.M) {
	cudatest.Prepare() // falls back on the simulator; your own tests need no such line
	os.Exit(m.Run())
}
