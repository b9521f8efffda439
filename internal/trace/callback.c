//go:build linux && cgo

// CUPTI calls us on entry to and on return from each traced driver function. Nearly always only
// the return is an event. It goes straight into Go where that is safe, and else into the queue.

#include "callback.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "_cgo_export.h"

static gpumem_function functions[GPUMEM_IDS];
static atomic_int switches[GPUMEM_SWITCHES], stopped;
static _Atomic uint64_t ticks, heartbeats;
static __thread int mode, loading, entered, has_turn;

// A null first argument makes the driver refuse an allocation at once and take
// nothing. The return then turns that refusal into out-of-memory.
static void sabotage(const gpumem_cupti_call *c) {
	uintptr_t *first = c->params;
	*c->correlation = *first;
	*first = 0;
}

static int finish_sabotage(const gpumem_cupti_call *c, const gpumem_function *f) {
	if (!*c->correlation) return 0;
	*(uintptr_t *)c->params = *c->correlation;
	if (!*c->result) return 1;
	*c->result = GPUMEM_OUT_OF_MEMORY;
	if (f->pointers[0].bytes) *(uintptr_t *)*c->correlation = 0; // as the driver does when it runs out
	return 1;
}

// Returns the answer, if the event is a question.
static int deliver(gpumem_event *e, const gpumem_function *f, int only_if_first) {
	gpumem_stack stack = gpumem_native_stack(f && (f->flags & GPUMEM_NATIVE));
	if (stopped) return 0; // the walk has found exit on the stack
	if (!stack.may_enter_go || (f && (f->flags & GPUMEM_NATIVE))) e->native = stack.id;
	e->thread = (uintptr_t)pthread_self();
	if (stack.may_enter_go && !(only_if_first && __atomic_load_n(&gpumem_backlog, __ATOMIC_SEQ_CST))) return gpumemEvent(e);
	e->goroutine = stack.goroutine;
	return gpumem_enqueue(e, f);
}

static gpumem_event event_of(uint32_t id, const gpumem_cupti_call *c) {
	return (gpumem_event){.domain = GPUMEM_DRIVER_DOMAIN, .id = id, .params = (uintptr_t)c->params, .context = c->context};
}

static void enter(uint32_t id, const gpumem_function *f, const gpumem_cupti_call *c) {
	unsigned flags = f->flags;
	if ((flags & GPUMEM_LAUNCHES) && switches[GPUMEM_SERIALISERS]) has_turn = gpumem_turn_take();
	if (flags & GPUMEM_DETAIL) return; // its return may not be reported
	*c->correlation = 0;
	entered++;
	if (flags & GPUMEM_ENDS) {
		if (__atomic_load_n(&gpumem_backlog, __ATOMIC_SEQ_CST) && gpumem_native_stack(0).may_enter_go && !stopped) gpumemCatchUp();
		gpumem_ending();
	}
	if (flags & GPUMEM_GATED) gpumem_gate_program_enter();
	if (flags & GPUMEM_POOLING) gpumem_pooling_enter();
	if (flags & GPUMEM_LOADS) loading++;
	if (flags & GPUMEM_RELEASES) *c->correlation = ticks;
	if ((flags & GPUMEM_FALLIBLE) && switches[GPUMEM_INJECTIONS]) {
		gpumem_event e = event_of(id, c);
		e.question = GPUMEM_ASKED;
		if (deliver(&e, f, 0)) sabotage(c);
	}
}

static void leave(uint32_t id, const gpumem_function *f, const gpumem_cupti_call *c) {
	unsigned flags = f->flags;
	gpumem_event e = event_of(id, c);
	if (flags & GPUMEM_DETAIL) gpumem_detail_used(id);
	else if (entered) entered--;
	else flags &= GPUMEM_BEGINS; // tracing began in mid-call, so nothing was set up on entry
	if (flags & GPUMEM_FALLIBLE) e.injected = finish_sabotage(c, f);
	if (flags & GPUMEM_LAUNCHES) e.symbol = (uintptr_t)c->symbol;
	if (flags & GPUMEM_BEGINS) gpumem_switch(GPUMEM_CAPTURES, 1); // until Go has taken this in
	e.result = *c->result;
	e.tick = flags & GPUMEM_RELEASES ? *c->correlation : flags & GPUMEM_DETAIL ? ticks : ++ticks;
	if (!(flags & GPUMEM_CAPTURING) || switches[GPUMEM_CAPTURES]) deliver(&e, f, 0);
	if (has_turn) gpumem_turn_give();
	has_turn = 0;
	if (flags & GPUMEM_POOLING) gpumem_pooling_leave();
	if (flags & GPUMEM_LOADS) loading = 0;
	if (flags & GPUMEM_GATED) gpumem_gate_program_leave();
}

static void notice(int domain, uint32_t id, const void *data) {
	gpumem_event e = {.domain = domain, .id = id, .ours = mode != GPUMEM_TRACED, .loading = loading};
	const gpumem_cupti_resource *resource = data;
	const gpumem_cupti_state *state = data;
	if (domain != GPUMEM_RESOURCE_DOMAIN) {
		e.result = state->result;
		e.symbol = (uintptr_t)state->message;
	} else if (e.context = resource->context, id == GPUMEM_MODULE_LOADED) {
		if (e.ours || !resource->module) return;
		e.params = (uintptr_t)resource->module->cubin;
		e.size = resource->module->size;
	}
	deliver(&e, NULL, 1); // the driver may hold a lock now that taking in the backlog would need
}

static void callback(void *unused, int domain, uint32_t id, void *data) {
	(void)unused;
	if (stopped) return;
	if (domain != GPUMEM_DRIVER_DOMAIN) return notice(domain, id, data);
	const gpumem_cupti_call *c = data;
	const gpumem_function *f = &functions[id < GPUMEM_IDS ? id : 0];
	int entering = c->site == GPUMEM_ENTER;
	if (f->flags & GPUMEM_HEARTBEAT) {
		heartbeats++;
		if (mode == GPUMEM_CALIBRATING && entering) gpumemCalibrate();
	} else if (mode == GPUMEM_OURS_FAILING && (f->flags & GPUMEM_FALLIBLE)) {
		if (entering) sabotage(c);
		else finish_sabotage(c, f);
	} else if (mode == GPUMEM_TRACED) {
		(entering ? enter : leave)(id, f, c);
	}
}

// Libraries free their memory in exit handlers, when there is nobody left to tell. And a forked
// child has no Go runtime, may have our locks held for good, and its memory is no longer ours.
void gpumem_stop(void) { stopped = 1; }
int gpumem_has_stopped(void) { return stopped; }

uintptr_t gpumem_callback_address(void) {
	atexit(gpumem_stop);
	pthread_atfork(NULL, NULL, gpumem_stop);
	return (uintptr_t)callback;
}

void gpumem_watch(uint32_t id, gpumem_function function) { functions[id] = function; }
int gpumem_is_on(int which) { return switches[which] != 0; }
uint64_t gpumem_heartbeats(void) { return heartbeats; }

void gpumem_switch(int which, int delta) {
	switches[which] += delta;
	if (delta > 0) gpumem_detail_wake();
}

int gpumem_set_thread_mode(int next) {
	int previous = mode;
	mode = next;
	return previous;
}
