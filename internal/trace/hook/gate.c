//go:build linux && cgo

// The gate and the launch lock keep our driver calls and the program's apart. Every wait
// is bounded, because the other side may be waiting for a kernel that waits for this thread.

#include "hook.h"

#include <pthread.h>
#include <time.h>

enum { PATIENCE_SECONDS = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER; // a count has fallen to zero
static int visits, gated_calls, launch_lock_holders;

// The caller holds the lock. Returns whether the count fell to zero in time.
static int await_zero(const int *count) {
	if (*count == 0) return 1;
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	int timed_out = 0;
	while (*count && !timed_out) timed_out = pthread_cond_timedwait(&changed, &lock, &deadline);
	return *count == 0;
}

// Raises one count once another is zero. Returns whether it did.
static int raise_after(int *count, const int *obstacle) {
	pthread_mutex_lock(&lock);
	int in_time = await_zero(obstacle);
	if (in_time) ++*count;
	pthread_mutex_unlock(&lock);
	return in_time;
}

static void lower(int *count) {
	pthread_mutex_lock(&lock);
	--*count;
	if (*count == 0) pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

// The program's call counts before it waits, so that new visits cannot starve it. Past the bound it goes ahead.
void gpumem_gated_call_enter(void) {
	pthread_mutex_lock(&lock);
	gated_calls++;
	await_zero(&visits);
	pthread_mutex_unlock(&lock);
}

void gpumem_gated_call_leave(void) { lower(&gated_calls); }
int gpumem_gate_enter(void) { return raise_after(&visits, &gated_calls); }
void gpumem_gate_leave(void) { lower(&visits); }

int gpumem_launches_lock(void) { return raise_after(&launch_lock_holders, &launch_lock_holders); }
void gpumem_launches_unlock(void) { lower(&launch_lock_holders); }

int gpumem_launches_are_locked(void) {
	pthread_mutex_lock(&lock);
	int locked = launch_lock_holders != 0;
	pthread_mutex_unlock(&lock);
	return locked;
}
