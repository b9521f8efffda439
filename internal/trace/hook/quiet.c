//go:build linux && cgo

// The quiet moment: while we compare the driver's counts with the ledger's, no call has reached the one
// and not the other. The calls that move pools are the program's fastest, so they pass by atomics alone.

#include "hook.h"
#include "tuning.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { NAP_US = 10, MAX_NAPS = 2000, PATIENCE_NS = 100000000, SECOND_NS = 1000000000 };

static atomic_int audits;
static gpumem_busy_count pool_calls;
static _Atomic uint64_t intrusions = 1; // by calls that would wait no longer; never 0, which stands for failure

// Calls that meet an audit sleep, since thousands may. When none is left all are admitted, before another can begin.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards these, and each change of audits
static pthread_cond_t admitted = PTHREAD_COND_INITIALIZER;
static int waiting_calls;
static uint64_t admissions;

// The caller holds the lock. Returns whether the waiting calls were admitted in time.
static int await_admission(void) {
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += PATIENCE_NS;
	deadline.tv_sec += deadline.tv_nsec / SECOND_NS;
	deadline.tv_nsec %= SECOND_NS;
	uint64_t before = admissions;
	int timed_out = 0;
	while (admissions == before && !timed_out) timed_out = pthread_cond_timedwait(&admitted, &lock, &deadline);
	return admissions != before;
}

// The call counts among pool_calls before and after.
static SELDOM void give_way_to_audits(void) {
	pthread_mutex_lock(&lock);
	if (audits) {
		pool_calls.n--;
		waiting_calls++;
		int in_time = await_admission();
		if (!in_time) {
			waiting_calls--;
			pool_calls.n++;
			intrusions++;
		}
	}
	pthread_mutex_unlock(&lock);
}

// Each side counts itself before it looks for the other, so at least one sees the other.
void gpumem_pool_call_enter(void) {
	pool_calls.n++;
	if (audits) give_way_to_audits();
}

void gpumem_pool_call_leave(void) { pool_calls.n--; }

// Returns the argument for gpumem_quiet_end, which must follow. It is 0 if a call would not end.
uint64_t gpumem_quiet_begin(void) {
	pthread_mutex_lock(&lock);
	uint64_t begun = intrusions;
	audits++;
	pthread_mutex_unlock(&lock);
	for (int naps = 0; pool_calls.n; naps++) {
		if (naps == MAX_NAPS) return 0;
		usleep(NAP_US);
	}
	return begun;
}

// Returns whether it was quiet throughout.
int gpumem_quiet_end(uint64_t begun) {
	pthread_mutex_lock(&lock);
	int quiet = begun == intrusions;
	audits--;
	if (!audits && waiting_calls) {
		pool_calls.n += waiting_calls;
		waiting_calls = 0;
		admissions++;
		pthread_cond_broadcast(&admitted);
	}
	pthread_mutex_unlock(&lock);
	return quiet;
}
