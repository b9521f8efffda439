//go:build linux && cgo

// CUPTI forbids calling the driver inside a callback. A callback that needs to
// hands its request to this helper thread, and waits for a bounded time.

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "call.h"

enum { PATIENCE_SECONDS = 2, SPINS = 100, CAPTURE_RELAXED = 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // guards the rest against other callers
static int started;
static int overdue; // the helper is still at a request whose caller gave up
static sem_t requested, replied;
static gpumem_request current_request;
static gpumem_reply current_reply;

// Returns whether the semaphore was posted in time. Requests come in bursts, and a spin is far cheaper than a wake-up.
static int await(sem_t *s, const struct timespec *deadline) {
	for (int i = 0; i < SPINS; i++) {
		int failed = sem_trywait(s);
		if (!failed) return 1;
		sched_yield();
	}
	for (;;) {
		int failed = deadline ? sem_timedwait(s, deadline) : sem_wait(s);
		if (!failed) return 1;
		if (errno != EINTR) return 0;
	}
}

static void *serve(void *unused) {
	for (;;) {
		int posted = await(&requested, NULL);
		if (!posted) return unused;
		int (*exchange_mode)(int *) = (int (*)(int *))current_request.switcher.capture_mode;
		int mode = CAPTURE_RELAXED; // in any other mode a query could invalidate the caller's capture
		if (exchange_mode) exchange_mode(&mode);
		current_reply = gpumem_call(current_request);
		sem_post(&replied);
	}
}

static int start(void) {
	sigset_t all, before;
	pthread_t thread;
	sem_init(&requested, 0, 0);
	sem_init(&replied, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before); // the thread inherits this, and takes none of the program's signals
	int failed = pthread_create(&thread, NULL, serve, NULL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!failed) pthread_detach(thread);
	return !failed;
}

gpumem_reply gpumem_call_on_helper(gpumem_request request) {
	gpumem_reply reply = {.late = 1};
	pthread_mutex_lock(&lock);
	if (!started) started = start();
	if (overdue) overdue = sem_trywait(&replied) != 0; // a late reply is dropped
	if (started && !overdue) {
		struct timespec deadline;
		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_sec += PATIENCE_SECONDS;
		current_request = request;
		sem_post(&requested);
		overdue = !await(&replied, &deadline);
		if (!overdue) reply = current_reply;
	}
	pthread_mutex_unlock(&lock);
	return reply;
}
