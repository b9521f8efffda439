package gpumemtest

import "github.com/gpumem/gpumem/internal/render"

// Bytes is an amount of memory.
type Bytes int64

// Binary units, as in MaxPeak(3 * GiB).
const (
	KiB = 1 << 10
	MiB = 1 << 20
	GiB = 1 << 30
)

// String gives "12 B", "3 MiB" or "1.5 GiB". Where that would round, it gives
// the exact count too, so two amounts never print alike.
func (b Bytes) String() string { return render.Bytes(int64(b)) }
