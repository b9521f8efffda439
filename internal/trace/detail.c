//go:build linux && cgo

// A callback that is off costs nothing, and a plain check needs no launch or copy. Switching all
// their callbacks would take longer than a whole check, so each switches itself off when it finds
// that nobody needs it, and only those are switched on again.

#include "callback.h"

#include <pthread.h>
#include <stdatomic.h>

// So many calls are still reported after a check opens, which is all of most tests'.
enum { ALLOWANCE = 64 };

static int (*enable)(uint32_t on, uintptr_t subscriber, int domain, uint32_t id);
static uintptr_t subscriber;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // CUPTI wants its switches serialised
static uint32_t off[GPUMEM_IDS];
static atomic_int count, allowance;
static _Atomic uint64_t sleeps;

void gpumem_detail_start(uintptr_t function, uintptr_t handle) {
	pthread_mutex_lock(&lock);
	enable = (int (*)(uint32_t, uintptr_t, int, uint32_t))function;
	subscriber = handle;
	pthread_mutex_unlock(&lock);
}

static int needed(void) { return gpumem_is_on(GPUMEM_DETAILS) || gpumem_is_on(GPUMEM_CAPTURES) || gpumem_is_on(GPUMEM_SERIALISERS); }

void gpumem_detail_used(uint32_t id) {
	if (needed() || allowance-- > 0 || pthread_mutex_trylock(&lock)) return;
	int slot = count++; // first, so that whoever comes to need it now waits for the lock
	if (enable && slot < GPUMEM_IDS && !needed() && allowance <= 0 && gpumem_turn_is_free()) {
		sleeps++;
		allowance = 0;
		off[slot] = id;
		enable(0, subscriber, GPUMEM_DRIVER_DOMAIN, id);
	} else {
		count--;
	}
	pthread_mutex_unlock(&lock);
}

// Returns how often a callback has been switched off.
uint64_t gpumem_detail_wake(void) {
	allowance = ALLOWANCE;
	uint64_t before = sleeps;
	if (!count) return before;
	pthread_mutex_lock(&lock);
	for (; count; count--) enable(1, subscriber, GPUMEM_DRIVER_DOMAIN, off[count - 1]);
	before = sleeps;
	pthread_mutex_unlock(&lock);
	return before;
}

uint64_t gpumem_detail_sleeps(void) { return sleeps; }
