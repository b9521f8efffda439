//go:build linux && cgo

// CUPTI calls us on entry to and on return from each traced driver function.
// Entering Go is the costly part, so nearly always only the return does.

#include "callback.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "_cgo_export.h"

static uint8_t flags_of[GPUMEM_IDS];
static atomic_int switches[GPUMEM_SWITCHES], exiting;
static _Atomic uint64_t ticks, heartbeats;
static __thread int mode, loading, entered;

// A null first argument makes the driver refuse an allocation at once and take
// nothing. The return then turns that refusal into out-of-memory.
static void sabotage(const gpumem_cupti_call *c) {
	uintptr_t *first = c->params;
	*c->correlation = *first;
	*first = 0;
}

static int finish_sabotage(const gpumem_cupti_call *c) {
	if (!*c->correlation) return 0;
	*(uintptr_t *)c->params = *c->correlation;
	if (*c->result) *c->result = GPUMEM_OUT_OF_MEMORY;
	return 1;
}

static gpumem_event event_of(uint32_t id, const gpumem_cupti_call *c) {
	return (gpumem_event){.id = id, .params = (uintptr_t)c->params, .context = c->context, .thread = (uintptr_t)pthread_self()};
}

static void enter(uint32_t id, unsigned flags, const gpumem_cupti_call *c) {
	*c->correlation = 0;
	entered++;
	if (flags & GPUMEM_GATED) gpumem_gate_program_enter();
	if (flags & GPUMEM_LOADS) loading++;
	if (flags & GPUMEM_RELEASES) *c->correlation = ticks;
	if ((flags & GPUMEM_LAUNCHES) && switches[GPUMEM_SERIALISERS]) *c->correlation = gpumem_turn_take();
	if ((flags & GPUMEM_FALLIBLE) && switches[GPUMEM_INJECTIONS]) {
		gpumem_event e = event_of(id, c);
		e.native = gpumem_native_stack();
		if (gpumemShouldFail(&e)) sabotage(c);
	}
}

static void leave(uint32_t id, unsigned flags, const gpumem_cupti_call *c) {
	gpumem_event e = event_of(id, c);
	if (entered) entered--;
	else flags &= GPUMEM_NATIVE; // tracing began in mid-call, so nothing was set up on entry
	if (flags & GPUMEM_FALLIBLE) e.injected = finish_sabotage(c);
	if (flags & GPUMEM_LAUNCHES) e.symbol = (uintptr_t)c->symbol;
	if (flags & GPUMEM_NATIVE) e.native = gpumem_native_stack();
	e.result = *c->result;
	e.tick = flags & GPUMEM_RELEASES ? *c->correlation : ++ticks;
	if (!(flags & GPUMEM_CAPTURING) || switches[GPUMEM_CAPTURES]) gpumemReturned(&e);
	if ((flags & GPUMEM_LAUNCHES) && *c->correlation) gpumem_turn_give();
	if (flags & GPUMEM_LOADS) loading = 0;
	if (flags & GPUMEM_GATED) gpumem_gate_program_leave();
}

static void callback(void *unused, int domain, uint32_t id, void *data) {
	(void)unused;
#ifdef GPUMEM_RACE
	gpumem_native_stack(); // which notices exit, whose handlers may come before ours
#endif
	if (exiting) return;
	if (domain != GPUMEM_DRIVER_DOMAIN) {
		gpumemNotified(domain, id, (uintptr_t)data, mode != GPUMEM_TRACED, loading);
		return;
	}
	const gpumem_cupti_call *c = data;
	unsigned flags = id < GPUMEM_IDS ? flags_of[id] : 0;
	int entering = c->site == GPUMEM_ENTER;
	if (flags & GPUMEM_HEARTBEAT) {
		heartbeats++;
		if (mode == GPUMEM_CALIBRATING && entering) gpumemCalibrate();
	} else if (mode == GPUMEM_OURS_FAILING && (flags & GPUMEM_FALLIBLE)) {
		if (entering) sabotage(c);
		else finish_sabotage(c);
	} else if (mode == GPUMEM_TRACED) {
		(entering ? enter : leave)(id, flags, c);
	}
}

// Libraries free their memory in exit handlers, when there is nobody left to tell.
void gpumem_stop(void) { exiting = 1; }

uintptr_t gpumem_callback_address(void) {
	atexit(gpumem_stop);
	gpumem_native_start();
	return (uintptr_t)callback;
}

void gpumem_watch(uint32_t id, unsigned flags) { flags_of[id] = flags; }
void gpumem_switch(int which, int delta) { switches[which] += delta; }
uint64_t gpumem_heartbeats(void) { return heartbeats; }

int gpumem_set_thread_mode(int next) {
	int previous = mode;
	mode = next;
	return previous;
}
