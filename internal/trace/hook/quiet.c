//go:build linux && cgo

// The quiet moment: while we compare the driver's counts with the ledger's, no call has reached the one
// and not the other. The calls that move pools are the program's fastest, so they pass by atomics alone.

#include "hook.h"

#include <stdatomic.h>
#include <unistd.h>

enum { NAP_US = 10, MAX_NAPS = 2000 };

static atomic_int audits, pool_calls;
static _Atomic uint64_t intrusions = 1; // by calls that would wait no longer; never 0, which stands for failure

// Each side counts itself before it looks for the other, so at least one sees the other.
void gpumem_pool_call_enter(void) {
	for (int naps = 0;; naps++) {
		pool_calls++;
		if (!audits) return;
		if (naps == MAX_NAPS) {
			intrusions++;
			return;
		}
		pool_calls--;
		usleep(NAP_US);
	}
}

void gpumem_pool_call_leave(void) { pool_calls--; }

// Returns the argument for gpumem_quiet_end, which must follow. It is 0 if a call would not end.
uint64_t gpumem_quiet_begin(void) {
	uint64_t begun = intrusions;
	audits++;
	for (int naps = 0; pool_calls; naps++) {
		if (naps == MAX_NAPS) return 0;
		usleep(NAP_US);
	}
	return begun;
}

// Returns whether it was quiet throughout.
int gpumem_quiet_end(uint64_t begun) {
	int quiet = begun == intrusions;
	audits--;
	return quiet;
}
