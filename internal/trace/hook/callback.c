//go:build linux && cgo

// CUPTI calls us on entry to and on return from each traced driver function. Nearly always only
// the return is an event. It goes straight into Go where that is safe, and else into the queue.

#include "hook.h"
#include "tuning.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "_cgo_export.h"

static gpumem_function functions[GPUMEM_IDS];
static atomic_int switches[GPUMEM_SWITCHES], stopped;
static _Atomic uint64_t heartbeats;
static gpumem_busy_count ticks;

static __thread int mode;
static __thread int loading;    // the thread is in a call that loads a module
static __thread int open_calls; // whose entry we have seen, and not yet their return
static __thread int holds_launch_lock;
static __thread int sees_real_card;

static const gpumem_function *function_of(uint32_t id) { return &functions[id < GPUMEM_IDS ? id : 0]; }

// A null first argument makes the driver refuse an allocation at once, and take nothing.
static void begin_failure(const gpumem_cupti_call *c) {
	uintptr_t *first = c->params;
	*c->correlation = *first;
	*first = 0;
}

// Puts the argument back, and turns the refusal into out-of-memory. Returns whether a failure had been begun.
static int finish_failure(const gpumem_cupti_call *c, const gpumem_function *f) {
	uintptr_t first = *c->correlation;
	if (!first) return 0;
	*(uintptr_t *)c->params = first;
	if (*c->result == 0) return 1; // the driver took no notice, which Go reports
	*c->result = GPUMEM_OUT_OF_MEMORY;
	int first_receives_handle = f->pointers[0].bytes != 0;
	if (first_receives_handle) *(uintptr_t *)first = 0; // as the driver does when it runs out
	return 1;
}

// Walking the C stack is slow. Of a release, only one that was refused is worth it.
static int may_show_stack(const gpumem_event *e, const gpumem_function *f) {
	if (!f) return e->domain == GPUMEM_RESOURCE_DOMAIN && e->id != GPUMEM_MODULE_UNLOADING && !e->loading;
	return (f->flags & GPUMEM_SHOWS_STACK) || ((f->flags & GPUMEM_RELEASES) && e->result);
}

// Hands an event to Go, now or through the queue. f is null for a notice. Returns the answer to a question.
static INLINED int hand_over(gpumem_event *e, const gpumem_function *f, const gpumem_stack *stack) {
	e->thread = (uintptr_t)pthread_self();

	// Go handles the backlog first, and during a notice the driver may hold a lock that this would need.
	int behind_backlog = !f && gpumem_has_backlog();
	if (stack->may_enter_go && !behind_backlog) return gpumemEvent(e);
	return gpumem_enqueue(e, f, stack->goroutine, stack->native_thread);
}

// These describe the events about pools, as if they were a driver function's.
static const gpumem_function hands_out = {.flags = GPUMEM_SHOWS_STACK, .params_bytes = sizeof(gpumem_block)};
static const gpumem_function other_pool_event = {.params_bytes = sizeof(gpumem_block)};

// Has Go hook a library before the library goes on. It is a question, so that the thread waits even if it cannot
// enter Go. That also makes it safe to touch the library: this thread runs its code, so it is whole and stays loaded.
static SELDOM void announce(const gpumem_stack *stack) {
	gpumem_block about = {.file = stack->unannounced};
	gpumem_event e = {
		.domain = GPUMEM_POOL_DOMAIN, .id = GPUMEM_POOL_FILE_SEEN, .params = (uintptr_t)&about, .question = GPUMEM_ASKED,
	};
	hand_over(&e, &other_pool_event, stack);
	gpumem_mark_announced(stack->unannounced);
}

// Is hand_over, for the stack of this moment.
static INLINED int deliver(gpumem_event *e, const gpumem_function *f) {
	int shows_stack = may_show_stack(e, f);
	gpumem_stack stack = gpumem_current_stack(shows_stack, e->id);
	if (stopped) return 0; // the walk has found exit on the stack
	if (f && stack.unannounced) announce(&stack);
	if (shows_stack || !stack.may_enter_go) e->stack = stack.id;
	return hand_over(e, f, &stack);
}

void gpumem_deliver_block(uint32_t id, const gpumem_block *b) {
	gpumem_event e = {.domain = GPUMEM_POOL_DOMAIN, .id = id, .params = (uintptr_t)b};
	deliver(&e, id == GPUMEM_HANDED_OUT ? &hands_out : &other_pool_event);
}

static gpumem_event event_of(uint32_t id, const gpumem_cupti_call *c) {
	return (gpumem_event){
		.domain = GPUMEM_DRIVER_DOMAIN,
		.id = id,
		.params = (uintptr_t)c->params,
		.context = c->context,
	};
}

// This is the last moment at which Go can query the driver about the handles in the backlog.
static SELDOM void before_handles_end(void) {
	if (gpumem_has_backlog()) {
		gpumem_stack stack = gpumem_current_stack(0, 0);
		if (stack.may_enter_go && !stopped) gpumemCatchUp();
	}
	gpumem_announce_ending();
}

// The thread waits for Go, which meanwhile may use what the call's parameters point to. Returns Go's answer.
static SELDOM int ask(uint32_t id, const gpumem_function *f, const gpumem_cupti_call *c) {
	gpumem_event e = event_of(id, c);
	e.question = GPUMEM_ASKED;
	return deliver(&e, f);
}

// Few functions have any of these flags.
enum { EXCLUSIVE = GPUMEM_ENDS_HANDLES | GPUMEM_GATED | GPUMEM_LOADS };

static SELDOM void enter_exclusive(unsigned flags) {
	if (flags & GPUMEM_ENDS_HANDLES) before_handles_end();
	if (flags & GPUMEM_GATED) gpumem_gated_call_enter();
	if (flags & GPUMEM_LOADS) loading = 1;
}

static SELDOM void ask_first(uint32_t id, const gpumem_function *f, const gpumem_cupti_call *c) {
	if ((f->flags & GPUMEM_FREES_MEMORY) && switches[GPUMEM_ROOMS]) ask(id, f, c);
	if (f->flags & GPUMEM_FALLIBLE) {
		int fail = ask(id, f, c);
		if (fail) begin_failure(c);
	}
}

static APART void enter(uint32_t id, const gpumem_function *f, const gpumem_cupti_call *c) {
	unsigned flags = f->flags;
	if ((flags & GPUMEM_LAUNCHES) && switches[GPUMEM_SERIAL_LAUNCHES]) holds_launch_lock = gpumem_launches_lock();
	if (flags & GPUMEM_DETAIL) return; // its callback may be off by the time it returns
	open_calls++;
	if (flags & EXCLUSIVE) enter_exclusive(flags);
	if (flags & GPUMEM_MOVES_POOLS) gpumem_pool_call_enter();
	*c->correlation = (flags & GPUMEM_RELEASES) ? ticks.n : 0;
	if (switches[GPUMEM_INJECTIONS] || switches[GPUMEM_ROOMS]) ask_first(id, f, c);
}

// A release has the tick of its entry, so that it cannot end what got the same address before it returned.
static uint64_t take_tick(unsigned flags, const gpumem_cupti_call *c) {
	if (flags & GPUMEM_RELEASES) return *c->correlation;
	if (flags & GPUMEM_DETAIL) return ticks.n; // it makes nothing, so it needs no tick of its own
	return ++ticks.n;
}

static APART void leave(uint32_t id, const gpumem_function *f, const gpumem_cupti_call *c) {
	unsigned flags = f->flags;
	if (flags & GPUMEM_DETAIL) {
		gpumem_detail_reported(id);
	} else if (open_calls) {
		open_calls--;
	} else {
		flags &= GPUMEM_BEGINS_CAPTURE; // tracing began in mid-call, so nothing was set up on entry
	}

	gpumem_event e = event_of(id, c);
	if (flags & GPUMEM_FALLIBLE) e.injected = finish_failure(c, f);
	if (f->flags & GPUMEM_FALLIBLE) e.in_pool_call = gpumem_in_pool_call(); // even if its entry was missed
	if (flags & GPUMEM_LAUNCHES) e.symbol = (uintptr_t)c->symbol;
	if (flags & GPUMEM_BEGINS_CAPTURE) gpumem_move_switch(GPUMEM_CAPTURES, 1); // Go lowers it after this event
	e.result = *c->result;
	e.tick = take_tick(flags, c);
	int wanted = !(flags & GPUMEM_ONLY_IN_CAPTURE) || switches[GPUMEM_CAPTURES];
	if (wanted) deliver(&e, f);

	// Whoever waits for this call goes on only now, and so finds its event.
	if (holds_launch_lock) gpumem_launches_unlock();
	holds_launch_lock = 0;
	if (flags & GPUMEM_MOVES_POOLS) gpumem_pool_call_leave();
	if (flags & GPUMEM_LOADS) loading = 0;
	if (flags & GPUMEM_GATED) gpumem_gated_call_leave();
}

// A call that tells how much memory there is has no event but this question, in which Go may change its figures.
static void offer_figures(uint32_t id, const gpumem_function *f, const gpumem_cupti_call *c) {
	int wanted = switches[id == GPUMEM_PROPERTIES_ID ? GPUMEM_PROPERTIES : GPUMEM_ROOMS];
	if (wanted && mode == GPUMEM_TRACED && !sees_real_card && *c->result == 0) ask(id, f, c);
}

static void notice(int domain, uint32_t id, const void *data) {
	gpumem_event e = {.domain = domain, .id = id, .untraced = mode != GPUMEM_TRACED, .loading = loading};
	if (domain == GPUMEM_RESOURCE_DOMAIN) {
		const gpumem_cupti_resource *resource = data;
		e.context = resource->context;
		if (id == GPUMEM_MODULE_LOADED || id == GPUMEM_MODULE_UNLOADING) {
			if (e.untraced || !resource->module) return;
			e.module = resource->module->id;
		}
		if (id == GPUMEM_MODULE_LOADED) {
			e.params = (uintptr_t)resource->module->cubin;
			e.size = resource->module->size;
		}
	} else {
		const gpumem_cupti_state *state = data;
		e.result = state->result;
		e.symbol = (uintptr_t)state->message;
	}
	deliver(&e, NULL);
}

// Takes all that is no ordinary driver call of the program's.
static SELDOM void other_callback(int domain, uint32_t id, void *data) {
	if (domain == GPUMEM_RUNTIME_DOMAIN) {
		id = GPUMEM_PROPERTIES_ID; // only the versions of that function are switched on
	} else if (domain != GPUMEM_DRIVER_DOMAIN) {
		notice(domain, id, data);
		return;
	}
	const gpumem_cupti_call *c = data;
	const gpumem_function *f = function_of(id);
	int entering = c->site == GPUMEM_ENTER;
	if (f->flags & GPUMEM_HEARTBEAT) {
		heartbeats++;
		if (mode == GPUMEM_CALIBRATING && entering) gpumemCalibrate();
	} else if (f->flags & GPUMEM_TELLS_MEMORY) {
		if (!entering) offer_figures(id, f, c);
	} else if (mode == GPUMEM_FAILING && (f->flags & GPUMEM_FALLIBLE)) {
		if (entering) begin_failure(c);
		else finish_failure(c, f);
	}
}

static void callback(void *unused, int domain, uint32_t id, void *data) {
	(void)unused;
	if (stopped) return;
	const gpumem_function *f = function_of(id);
	const gpumem_cupti_call *c = data;
	int has_event = !(f->flags & (GPUMEM_HEARTBEAT | GPUMEM_TELLS_MEMORY));
	if (domain != GPUMEM_DRIVER_DOMAIN || mode != GPUMEM_TRACED || !has_event) other_callback(domain, id, data);
	else if (c->site == GPUMEM_ENTER) enter(id, f, c);
	else leave(id, f, c);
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

void gpumem_move_switch(int which, int delta) {
	switches[which] += delta;
	if (delta > 0) gpumem_details_wake();
}

// Returns the thread's previous mode.
int gpumem_set_mode(int next) {
	int previous = mode;
	mode = next;
	return previous;
}

static int see_real_card(void) {
	sees_real_card = 1;
	return 0;
}

uintptr_t gpumem_see_real_card_address(void) { return (uintptr_t)see_real_card; }
