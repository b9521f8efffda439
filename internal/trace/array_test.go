package trace

import (
	"testing"

	"github.com/gpumem/gpumem/internal/cuda"
)

func TestArrayBytes(t *testing.T) {
	type shape = cuda.Array3D
	for _, c := range []struct {
		shape  shape
		levels int
		want   int64
	}{
		{shape{Width: 10, Format: cuda.FormatHalf, Channels: 4}, 1, 80},
		{shape{Width: 4, Height: 4, Depth: 4, Format: cuda.FormatUint8, Channels: 1}, 99, 64 + 8 + 1},
		{
			shape{Width: 4, Height: 4, Depth: 6, Format: cuda.FormatUint8, Channels: 1, Flags: cuda.ArrayCubemap},
			2, 6 * 20,
		},
		{shape{Width: 8, Height: 8, Format: cuda.FormatBC1, Channels: 4}, 1, 32},
		{shape{Width: 8, Height: 8, Format: cuda.FormatNV12, Channels: 3}, 1, 96},
		{shape{Width: 8, Format: cuda.FormatNormLast, Channels: 4}, 1, 64},
		{shape{Width: 8, Height: 8, Format: cuda.FormatFloat, Channels: 1, Flags: cuda.ArraySparse}, 1, 1},
	} {
		if got := shapeBytes(c.shape, c.levels); got != c.want {
			t.Errorf("%+v in %d levels takes %d B, want %d", c.shape, c.levels, got, c.want)
		}
	}
}
