//go:build linux && cgo

// Lets a test stop a thread between a call's effect and its return, to force an order of events.

#include "sim.h"

#include <sched.h>
#include <stdatomic.h>

static __thread int holding;
static atomic_int held;

int sim_hold_next_call(void) {
	holding = 1;
	return OK;
}

int sim_is_held(int *out) {
	*out = held;
	return OK;
}

int sim_let_go(void) {
	held = 0;
	return OK;
}

void sim_hold_if_asked(void) {
	if (!holding) return;
	for (holding = 0, held = 1; held;) sched_yield();
}
