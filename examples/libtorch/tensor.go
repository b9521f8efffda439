// Package libtorch checks code that uses libtorch through a thin C shim, as gotch does. See docs/libraries.md.
package libtorch

// #cgo LDFLAGS: -L${SRCDIR} -Wl,-rpath,${SRCDIR} -lshim
// #include <stdint.h>
// void *shim_filled(int64_t side), *shim_product(void *a, void *b), *shim_nonzero(void *a);
// void *shim_try_filled(int64_t side), *shim_pinned(int64_t bytes), shim_empty_caches(void);
// void shim_scale(void *a, double factor), shim_drop(void *a);
// double shim_mean(void *a);
import "C"

import "unsafe"

// Tensor is a matrix on the GPU.
type Tensor struct{ handle unsafe.Pointer }

// Filled returns a matrix of halves.
func Filled(side int) Tensor { return Tensor{C.shim_filled(C.int64_t(side))} }

// TryFilled is Filled, but reports false where libtorch would throw its out-of-memory error.
func TryFilled(side int) (Tensor, bool) {
	handle := C.shim_try_filled(C.int64_t(side))
	return Tensor{handle}, handle != nil
}

// Pinned returns a staging buffer on the host.
func Pinned(bytes int) Tensor { return Tensor{C.shim_pinned(C.int64_t(bytes))} }

// EmptyCaches makes libtorch give its idle slabs back to the driver.
func EmptyCaches() { C.shim_empty_caches() }

// Times returns a matrix product.
func (a Tensor) Times(b Tensor) Tensor { return Tensor{C.shim_product(a.handle, b.handle)} }

// Nonzero returns the indices of the elements that are not zero.
func (a Tensor) Nonzero() Tensor { return Tensor{C.shim_nonzero(a.handle)} }

// Scale multiplies in place.
func (a Tensor) Scale(factor float64) { C.shim_scale(a.handle, C.double(factor)) }

// Mean waits for the mean of the elements.
func (a Tensor) Mean() float64 { return float64(C.shim_mean(a.handle)) }

// Drop frees the tensor.
func (a Tensor) Drop() { C.shim_drop(a.handle) }
