//go:build linux && cgo

// CUPTI forbids calling the driver inside a callback. A callback that needs an
// answer hands its question to this helper thread, and waits for a bounded time.

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "call.h"

enum { PATIENCE_SECONDS = 2, SPINS = 100, CAPTURE_RELAXED = 2 };

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER; // guards the rest against other askers
static int started, overdue;
static sem_t asked, answered;
static gpumem_request question;
static gpumem_reply answer;

// Questions come in bursts, and a short spin is far cheaper than a wake-up.
static int await(sem_t *s, const struct timespec *deadline) {
	for (int i = 0; i < SPINS; i++, sched_yield())
		if (sem_trywait(s) == 0) return 1;
	while (deadline ? sem_timedwait(s, deadline) : sem_wait(s))
		if (errno != EINTR) return 0;
	return 1;
}

static void *serve(void *unused) {
	(void)unused;
	while (await(&asked, NULL)) {
		int mode = CAPTURE_RELAXED; // in any other mode a query could invalidate the asker's capture
		if (question.switcher.capture_mode) ((int (*)(int *))question.switcher.capture_mode)(&mode);
		answer = gpumem_call(question);
		sem_post(&answered);
	}
	return NULL;
}

static int start(void) {
	sigset_t all, before;
	pthread_t thread;
	sem_init(&asked, 0, 0);
	sem_init(&answered, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int ok = pthread_create(&thread, NULL, serve, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (ok) pthread_detach(thread);
	return ok;
}

gpumem_reply gpumem_call_on_helper(gpumem_request request) {
	gpumem_reply reply = {.late = 1};
	pthread_mutex_lock(&turn);
	if (!started) started = start();
	if (overdue && sem_trywait(&answered) == 0) overdue = 0;
	if (started && !overdue) {
		struct timespec deadline;
		clock_gettime(CLOCK_REALTIME, &deadline);
		deadline.tv_sec += PATIENCE_SECONDS;
		question = request;
		sem_post(&asked);
		overdue = !await(&answered, &deadline);
		if (!overdue) reply = answer;
	}
	pthread_mutex_unlock(&turn);
	return reply;
}
