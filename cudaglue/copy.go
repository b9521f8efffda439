package cudaglue

import "github.com/gpumem/gpumem/internal/cuda"

// Number is a type that means the same to Go and to a kernel.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// CopyToDevice copies src to dst after the queue's earlier work, and waits for that.
func CopyToDevice[T Number](q Queue, dst Ptr, src []T) error {
	var pins cuda.Pins
	defer pins.Release()
	return copyOn(q, "cuMemcpyHtoDAsync_v2", uintptr(dst), cuda.PinSlice(&pins, src), cuda.SizeOf(src))
}

// CopyToHost fills dst from src after the queue's earlier work, and waits for that.
func CopyToHost[T Number](q Queue, dst []T, src Ptr) error {
	var pins cuda.Pins
	defer pins.Release()
	return copyOn(q, "cuMemcpyDtoHAsync_v2", cuda.PinSlice(&pins, dst), uintptr(src), cuda.SizeOf(dst))
}

// CopyOnDevice copies n bytes from src to dst after the queue's earlier work, and waits for that.
func CopyOnDevice(q Queue, dst, src Ptr, n int64) error {
	if err := checkSize(n); err != nil {
		return err
	}
	return copyOn(q, "cuMemcpyDtoDAsync_v2", uintptr(dst), uintptr(src), uintptr(n))
}

// copyOn always waits, because the driver may not keep Go's memory past the call.
func copyOn(q Queue, name string, dst, src, bytes uintptr) error {
	return onQueue(q, func(c *Context, stream uintptr) error {
		if bytes > 0 {
			if _, err := c.call(name, dst, src, bytes, stream); err != nil {
				return err
			}
		}
		_, err := c.call("cuStreamSynchronize", stream)
		return err
	})
}
