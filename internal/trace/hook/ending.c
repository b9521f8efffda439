//go:build linux && cgo

// Given a handle that has ended, the driver may crash. So Go queries it about
// a queued event only if nothing has ended since, and nothing ends meanwhile.

#include "hook.h"

#include <stdatomic.h>
#include <unistd.h>

enum { NAP_US = 20, MAX_NAPS = 100000 }; // at least as long as a query may take on the helper thread

static _Atomic uint64_t endings;
static atomic_int queries;

uint64_t gpumem_endings(void) { return endings; }

// Each side counts itself before it looks for the other, so at least one sees the other.
void gpumem_announce_ending(void) {
	endings++;
	for (int naps = 0; queries && naps < MAX_NAPS; naps++) usleep(NAP_US);
}

// Returns whether the query is safe. gpumem_query_end must follow either way.
int gpumem_query_begin(uint64_t endings_then) {
	queries++;
	return endings == endings_then;
}

void gpumem_query_end(void) { queries--; }
