//go:build linux && cgo

// Events from threads that must not enter Go wait here, in order. Go
// handles them before its next event, and before it reads any figure.

#define _GNU_SOURCE
#include "hook.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "_cgo_export.h"

enum { WAKE_EVERY = 2048, NAP_US = 20, ANSWER_NAPS = 25000, LOCKSTEP_NAPS = 250 };
enum { LONG_BACKLOG = 1 << 15, NAP_EVERY = 32 };

typedef int (*device_query)(uintptr_t context, uint32_t *device);

int64_t gpumem_backlog;
static _Atomic(gpumem_queued *) newest;
static atomic_int lost_events;
static device_query cupti_device_of;
static sem_t drain_wanted;

void gpumem_queue_start(uintptr_t device_of) { cupti_device_of = (device_query)device_of; }

// The drainer is a thread that has Go handle the backlog when no goroutine makes a driver call. Nobody
// waits for it to end, so it does no harm that Go holds it back until its packages are initialised.
static void *drain(void *unused) {
	for (;;) {
		int interrupted = sem_wait(&drain_wanted);
		if (!interrupted && !gpumem_has_stopped()) gpumemCatchUp();
	}
	return unused;
}

static void start_drainer(void) {
	sigset_t all, before;
	pthread_t thread;
	sem_init(&drain_wanted, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before); // the thread inherits this, and takes none of the program's signals
	int failed = pthread_create(&thread, NULL, drain, NULL);
	if (!failed) pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void wake_drainer(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_drainer);
	sem_post(&drain_wanted);
}

// Returns whether the question was in the first state, and so is now in the second.
static int move_question(gpumem_queued *q, int from, int to) {
	return __atomic_compare_exchange_n(&q->event.question, &from, to, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// The asker frees a question that was answered, and Go one that was abandoned.
static int await_answer(gpumem_queued *q) {
	wake_drainer();
	for (int naps = 0;; naps++) {
		int state = __atomic_load_n(&q->event.question, __ATOMIC_SEQ_CST);
		if (state == GPUMEM_YES || state == GPUMEM_NO) {
			free(q);
			return state == GPUMEM_YES;
		}
		if (naps > ANSWER_NAPS) {
			int abandoned = move_question(q, GPUMEM_ASKED, GPUMEM_ABANDONED); // unless Go is already at it
			if (abandoned) return 0;
		}
		usleep(NAP_US);
	}
}

// In lockstep Go reads the process's memory after each call, before the thread's next call can move it.
static void await_lockstep(void) {
	wake_drainer();
	for (int naps = 0; naps < LOCKSTEP_NAPS && gpumem_has_backlog(); naps++) usleep(NAP_US);
}

static int device_of(uintptr_t context) {
	if (!context) return -1;
	uint32_t device;
	int failed = cupti_device_of(context, &device);
	return failed ? -1 : (int)device;
}

static int64_t unix_nanoseconds(void) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// Returns the new length of the backlog. From then on Go may free the event, unless it is a question.
static int64_t push(gpumem_queued *q) {
	int64_t backlog = __atomic_add_fetch(&gpumem_backlog, 1, __ATOMIC_SEQ_CST);
	q->next = newest;
	int pushed = 0;
	while (!pushed) pushed = atomic_compare_exchange_weak(&newest, &q->next, q);
	return backlog;
}

// f is null for a notice. Returns the answer to a question.
int gpumem_enqueue(const gpumem_event *e, const gpumem_function *f, uint64_t goroutine, bool native_thread) {
	gpumem_queued *copy = lost_events ? NULL : gpumem_copy_event(e, f);
	if (!copy) {
		lost_events = 1;
		return 0;
	}
	copy->event.queued = 1;
	copy->goroutine = goroutine;
	copy->native_thread = native_thread;
	copy->time = unix_nanoseconds();
	copy->endings = gpumem_endings();
	copy->device = device_of(e->context); // the context may be gone when Go gets to it
	int64_t backlog = push(copy);
	if (e->question) return await_answer(copy);
	if (e->domain == GPUMEM_DRIVER_DOMAIN && gpumem_is_on(GPUMEM_LOCKSTEP)) {
		await_lockstep();
	} else if (backlog % WAKE_EVERY == 0) {
		wake_drainer();
	}
	// A pool can make events faster than Go takes them in, which the driver cannot.
	if (e->domain == GPUMEM_POOL_DOMAIN && backlog > LONG_BACKLOG && backlog % NAP_EVERY == 0) usleep(NAP_US);
	return 0;
}

// Returns the events, oldest first.
gpumem_queued *gpumem_dequeue_all(void) {
	gpumem_queued *reversed = NULL;
	gpumem_queued *q = atomic_exchange(&newest, NULL);
	while (q) {
		gpumem_queued *older = q->next;
		q->next = reversed;
		reversed = q;
		q = older;
	}
	return reversed;
}

// Returns whether the asker still waits. If so, it will until gpumem_done.
int gpumem_claim(gpumem_queued *q) { return move_question(q, GPUMEM_ASKED, GPUMEM_CLAIMED); }

void gpumem_done(gpumem_queued *q, int answer) {
	gpumem_uncount_copy(q->bytes);
	int asker_frees = move_question(q, GPUMEM_CLAIMED, answer ? GPUMEM_YES : GPUMEM_NO);
	if (!asker_frees) free(q);
	__atomic_sub_fetch(&gpumem_backlog, 1, __ATOMIC_SEQ_CST);
}

int gpumem_lost_events(void) { return lost_events; }
