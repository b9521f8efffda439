// Only the C files include this, since cgo does not know atomic types.

#pragma once

#include <stdint.h>

// These shape the code that each driver call runs, where every frame and every saved register shows in the benchmarks.
#define SELDOM __attribute__((noinline, cold))        // few calls need it
#define APART __attribute__((noinline))               // its caller only chooses it
#define INLINED inline __attribute__((always_inline)) // its frame would be one more to look up

// A count that many threads move has a line of the cache to itself, or reading its neighbours would be slow.
typedef struct {
	_Alignas(64) _Atomic uint64_t n;
} gpumem_busy_count;
