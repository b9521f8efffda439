//go:build linux && cgo

// A callback that is off costs nothing, and a plain check needs no launch or copy. Switching all
// their callbacks would take longer than a whole check, so each goes to sleep by itself when it
// finds that nobody needs it, and only those are woken again.

#include "hook.h"

#include <pthread.h>
#include <stdatomic.h>

// So many calls are still reported after a check opens, which is all of most tests'.
enum { ALLOWANCE = 64 };

typedef int (*enable_function)(uint32_t on, uintptr_t subscriber, int domain, uint32_t id);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // CUPTI wants its switches serialised
static enable_function cupti_enable;
static uintptr_t subscriber;
static uint32_t sleeping_ids[GPUMEM_IDS];
static atomic_int sleeping, allowance;
static _Atomic uint64_t sleeps; // how often a callback has gone to sleep

void gpumem_details_start(uintptr_t enable, uintptr_t handle) {
	pthread_mutex_lock(&lock);
	cupti_enable = (enable_function)enable;
	subscriber = handle;
	pthread_mutex_unlock(&lock);
}

static int needed(void) {
	return gpumem_is_on(GPUMEM_DETAILS) || gpumem_is_on(GPUMEM_CAPTURES) || gpumem_is_on(GPUMEM_SERIAL_LAUNCHES);
}

// The caller holds the lock.
static void try_to_sleep(uint32_t id) {
	int slot = sleeping++; // first, so that whoever comes to need it now waits for the lock
	int possible = cupti_enable && slot < GPUMEM_IDS;
	// A launch that holds the launch lock lets go of it in its callback, which must therefore come.
	int harmless = !needed() && allowance <= 0 && !gpumem_launches_are_locked();
	if (!possible || !harmless) {
		sleeping--;
		return;
	}
	sleeps++;
	allowance = 0;
	sleeping_ids[slot] = id;
	cupti_enable(0, subscriber, GPUMEM_DRIVER_DOMAIN, id);
}

void gpumem_detail_reported(uint32_t id) {
	if (needed()) return;
	int allowed = allowance--;
	if (allowed > 0) return;
	int busy = pthread_mutex_trylock(&lock);
	if (busy) return; // the next call tries again
	try_to_sleep(id);
	pthread_mutex_unlock(&lock);
}

// Returns the count of sleeps at a moment when all were awake.
uint64_t gpumem_details_wake(void) {
	allowance = ALLOWANCE;
	uint64_t so_far = sleeps;
	if (!sleeping) return so_far;
	pthread_mutex_lock(&lock);
	for (; sleeping; sleeping--) cupti_enable(1, subscriber, GPUMEM_DRIVER_DOMAIN, sleeping_ids[sleeping - 1]);
	so_far = sleeps;
	pthread_mutex_unlock(&lock);
	return so_far;
}

uint64_t gpumem_detail_sleeps(void) { return sleeps; }
