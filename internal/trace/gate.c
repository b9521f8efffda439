//go:build linux && cgo

// Three ways to keep our driver calls and the program's apart. Every wait is bounded,
// because the other side may be waiting for a kernel that waits for this thread.

#include "callback.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_SECONDS = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int ours, programs, launching;

// Waits until *busy is zero, then raises *mine. Returns whether the wait ended in time.
static int join(int *mine, const int *busy, int regardless) {
	pthread_mutex_lock(&lock);
	if (regardless) ++*mine;
	if (*busy) {
		struct timespec deadline;
		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_sec += PATIENCE_SECONDS;
		while (*busy && pthread_cond_timedwait(&changed, &lock, &deadline) == 0) {}
	}
	int in_time = !*busy;
	if (in_time && !regardless) ++*mine;
	pthread_mutex_unlock(&lock);
	return in_time;
}

static void part(int *mine) {
	pthread_mutex_lock(&lock);
	if (--*mine == 0) pthread_cond_broadcast(&changed);
	pthread_mutex_unlock(&lock);
}

// The gate: no capture begins, and no context or pool ends, while we use the driver.
void gpumem_gate_program_enter(void) { join(&programs, &ours, 1); }
void gpumem_gate_program_leave(void) { part(&programs); }
int gpumem_gate_enter(void) { return join(&ours, &programs, 0); }
void gpumem_gate_leave(void) { part(&ours); }

// The turn: one launch at a time, or none while we hold it.
int gpumem_turn_take(void) { return join(&launching, &launching, 0); }
void gpumem_turn_give(void) { part(&launching); }

int gpumem_turn_is_free(void) {
	pthread_mutex_lock(&lock);
	int is_free = !launching;
	pthread_mutex_unlock(&lock);
	return is_free;
}

// Stillness: while we compare the driver's counts with the ledger's, no call is between the two.
// These calls are the program's fastest, so they pass by atomics alone.
enum { NAP_US = 10, STILL_NAPS = 2000 };
static atomic_int auditing, pooling;
static _Atomic uint64_t intruders = 1;

void gpumem_pooling_enter(void) {
	for (int naps = 0; pooling++, auditing; naps++) {
		if (naps == STILL_NAPS) {
			intruders++;
			return;
		}
		pooling--;
		usleep(NAP_US);
	}
}

void gpumem_pooling_leave(void) { pooling--; }

// Returns 0 if a call would not end.
uint64_t gpumem_still_begin(void) {
	uint64_t begun = intruders;
	auditing++;
	for (int naps = 0; pooling; naps++) {
		if (naps == STILL_NAPS) return 0;
		usleep(NAP_US);
	}
	return begun;
}

// Returns whether it was still throughout.
int gpumem_still_end(uint64_t begun) {
	int still = begun == intruders;
	auditing--;
	return still;
}
