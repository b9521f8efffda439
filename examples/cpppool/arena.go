//go:build cgo && linux

package cpppool

// #include <stdint.h>
// void arena_add_slab(uintptr_t slab, int64_t size);
// uintptr_t arena_get(void);
// void arena_put(uintptr_t block);
import "C"

// OnAlloc and OnFree are called by the allocator, if they are set.
var (
	OnAlloc func(ptr uintptr, size int64)
	OnFree  func(ptr uintptr)
)

//export arenaHandedOut
func arenaHandedOut(block C.uintptr_t, size C.int64_t) {
	if OnAlloc != nil {
		OnAlloc(uintptr(block), int64(size))
	}
}

//export arenaTookBack
func arenaTookBack(block C.uintptr_t) {
	if OnFree != nil {
		OnFree(uintptr(block))
	}
}

// AddSlab gives the allocator memory to hand out.
func AddSlab(slab uintptr, size int64) { C.arena_add_slab(C.uintptr_t(slab), C.int64_t(size)) }

// Get returns a block of 4 KiB, or 0.
func Get() uintptr { return uintptr(C.arena_get()) }

// Put takes a block back.
func Put(block uintptr) { C.arena_put(C.uintptr_t(block)) }
