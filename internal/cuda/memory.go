package cuda

import (
	"runtime"
	"unsafe"
)

// Pins keeps Go memory alive and in place while C holds its address. A reference from here puts
// it on the heap, where Go moves nothing. runtime.Pinner would set a finalizer after each
// collection, and reclaim, which collects until no finalizer is queued, would never end.
type Pins struct{ held []unsafe.Pointer }

// Release ends every pin.
func (p *Pins) Release() {
	runtime.KeepAlive(p.held)
	p.held = nil
}

// String returns the address of a NUL-terminated copy of s.
func (p *Pins) String(s string) uintptr { return PinSlice(p, append([]byte(s), 0)) }

// Pin returns the address of v, which is valid until p is released.
func Pin[T any](p *Pins, v *T) uintptr {
	p.held = append(p.held, unsafe.Pointer(v))
	return uintptr(unsafe.Pointer(v))
}

// PinSlice is Pin for the elements of s. It returns 0 if there are none.
func PinSlice[T any](p *Pins, s []T) uintptr {
	if len(s) == 0 {
		return 0
	}
	return Pin(p, &s[0])
}

// At views the memory at p as a T.
func At[T, From any](p *From) *T { return (*T)(unsafe.Pointer(p)) }

// Foreign views C memory as a T.
func Foreign[T any](address uintptr) *T { return *At[*T](&address) }

// ForeignSlice views C memory as n values of type T.
func ForeignSlice[T any](address uintptr, n int) []T {
	if address == 0 {
		return nil
	}
	return unsafe.Slice(Foreign[T](address), n)
}

// SizeOf returns the bytes that the elements of s take.
func SizeOf[T any](s []T) uintptr {
	var element T
	return uintptr(len(s)) * unsafe.Sizeof(element)
}

// GoString copies a C string. It returns "" for a null address.
func GoString(address uintptr) string {
	n := 0
	for address != 0 && *Foreign[byte](address + uintptr(n)) != 0 {
		n++
	}
	return string(ForeignSlice[byte](address, n))
}

// BytesOf returns a copy of a value as it lies in memory.
func BytesOf[T any](value T) []byte { return unsafe.Slice(At[byte](&value), unsafe.Sizeof(value)) }
