package trace

import "github.com/gpumem/gpumem/internal/cuda"

// arrayBytes returns the size of the array that a call made. The driver will not
// tell, so this is the size of its elements, without the padding of its layout.
func arrayBytes(c *call) int64 {
	if c.row.action == allocateArray2D {
		a := cuda.Foreign[cuda.Array2D](c.arg(desc))
		shape := cuda.Array3D{Width: a.Width, Height: a.Height, Format: a.Format, Channels: a.Channels}
		return shapeBytes(shape, 1)
	}
	return shapeBytes(*cuda.Foreign[cuda.Array3D](c.arg(desc)), int(c.arg(value32)))
}

func shapeBytes(a cuda.Array3D, levels int) int64 {
	if a.Flags&(cuda.ArraySparse|cuda.ArrayDeferred) != 0 {
		return 1 // its memory is a block of virtual memory, but a leak must have a size
	}
	depthIsLayers := a.Flags&(cuda.ArrayLayered|cuda.ArrayCubemap) != 0
	width, height, depth := max(a.Width, 1), max(a.Height, 1), max(a.Depth, 1)
	var bits uint64
	for range max(levels, 1) {
		bits += width * height * depth * elementBits(a)
		if width == 1 && height == 1 && (depthIsLayers || depth == 1) {
			break // the driver clamps the number of levels
		}
		width, height = max(width/2, 1), max(height/2, 1)
		if !depthIsLayers {
			depth = max(depth/2, 1)
		}
	}
	return int64((bits + 7) / 8)
}

func elementBits(a cuda.Array3D) uint64 {
	channels := uint64(a.Channels)
	switch f := a.Format; {
	case f == cuda.FormatUint16, f == cuda.FormatInt16, f == cuda.FormatHalf:
		return 16 * channels
	case f == cuda.FormatUint32, f == cuda.FormatInt32, f == cuda.FormatFloat:
		return 32 * channels
	case f == cuda.FormatPacked:
		return 32
	case f == cuda.FormatNV12:
		return 12
	case f == cuda.FormatBC1, f == cuda.FormatBC1SRGB, f == cuda.FormatBC4, f == cuda.FormatBC4Signed:
		return 4
	case f > cuda.FormatBC1 && f <= cuda.FormatBC7SRGB:
		return 8
	case f >= cuda.FormatNormFirst && f <= cuda.FormatNormLast:
		// They run through 1, 2 and 4 channels of 8 bits, then of 16, twice over.
		n := f - cuda.FormatNormFirst
		channels = 1 << (n % 3)
		bits := uint64(8) << (n / 3 % 2)
		return bits * channels
	}
	return 8 * max(channels, 1) // the 8-bit formats, and an estimate for the other video formats
}
