//go:build linux && cgo

// Events from threads that must not enter Go wait here, in order, with copies of what their
// parameters point to. Go takes them in before its next event and before it reads any figure.

#define _GNU_SOURCE
#include "callback.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "_cgo_export.h"

enum { MAX_BYTES = 256 << 20, WAKE_EVERY = 2048, SLACK = 32, NAP_US = 20, PATIENCE_NAPS = 25000 };

int64_t gpumem_backlog; // queued, and not yet done with
static _Atomic(gpumem_event *) newest;
static _Atomic uint64_t bytes, endings;
static atomic_int lost, asking;
static int (*device_of)(uintptr_t context, uint32_t *device);
static sem_t wanted;

void gpumem_queue_start(uintptr_t function) { device_of = (int (*)(uintptr_t, uint32_t *))function; }

// While Go makes no driver call, this thread has it take the events in. Nobody waits
// for it to end, so it does no harm that Go holds it back until its packages are initialised.
static void *keep_up(void *unused) {
	for (;;)
		if (sem_wait(&wanted) == 0 && !gpumem_has_stopped()) gpumemCatchUp();
	return unused;
}

static void start_keeping_up(void) {
	sigset_t all, before;
	pthread_t thread;
	sem_init(&wanted, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, keep_up, NULL) == 0) pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void wake(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_keeping_up);
	sem_post(&wanted);
}

static size_t padded(size_t length) { return (length + SLACK) & ~(size_t)7; }

static int may_use_heap(const void *cubin, size_t size) { return memmem(cubin, size, "\0malloc", 8) || memmem(cubin, size, "\0free", 6); }

static gpumem_event *copy(const gpumem_event *e, const gpumem_function *f) {
	const char *params = (const char *)e->params, *symbol = (const char *)e->symbol;
	size_t lengths[GPUMEM_POINTERS] = {0}, symbol_length = symbol ? strlen(symbol) : 0;
	size_t params_length = !params ? 0 : f ? f->params_bytes : may_use_heap(params, e->size) ? e->size : 0;
	size_t total = sizeof *e + padded(params_length) + padded(symbol_length);
	for (int i = 0; f && !e->result && !e->question && i < GPUMEM_POINTERS; i++) {
		const gpumem_pointer *p = &f->pointers[i];
		const char *holder = p->inner ? *(const char *const *)(params + p[-1].offset) : params;
		uint64_t count = !p->count_bytes;
		if (p->count_bytes) memcpy(&count, holder + p->count_offset, p->count_bytes);
		if (p->bytes && count && *(void *const *)(holder + p->offset)) total += padded(lengths[i] = p->bytes * count);
	}
	gpumem_event *q = (bytes += total) <= MAX_BYTES ? calloc(1, total) : NULL;
	if (!q) {
		bytes -= total;
		return NULL;
	}
	*q = *e;
	q->bytes = total;
	char *at = (char *)(q + 1), *own_params = at, *previous = NULL;
	q->params = params_length ? (uintptr_t)memcpy(at, params, params_length) : 0;
	at += padded(params_length);
	if (symbol) q->symbol = (uintptr_t)memcpy(at, symbol, symbol_length);
	at += padded(symbol_length);
	for (int i = 0; i < GPUMEM_POINTERS; i++) {
		if (!lengths[i]) continue;
		void **pointer = (void **)((f->pointers[i].inner ? previous : own_params) + f->pointers[i].offset);
		*pointer = previous = memcpy(at, *pointer, lengths[i]);
		at += padded(lengths[i]);
	}
	return q;
}

static int change(gpumem_event *e, int from, int to) {
	return __atomic_compare_exchange_n(&e->question, &from, to, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static int await_answer(gpumem_event *q) {
	wake();
	int answer;
	for (int naps = 0; (answer = __atomic_load_n(&q->question, __ATOMIC_SEQ_CST)) < GPUMEM_YES; naps++) {
		if (naps > PATIENCE_NAPS && change(q, GPUMEM_ASKED, GPUMEM_ABANDONED)) return 0;
		usleep(NAP_US);
	}
	free(q);
	return answer == GPUMEM_YES;
}

int gpumem_enqueue(const gpumem_event *e, const gpumem_function *f) {
	gpumem_event *q = lost ? NULL : copy(e, f);
	if (!q) {
		lost = 1;
		return 0;
	}
	uint32_t device;
	q->queued = 1;
	q->endings = endings;
	q->device = q->context && device_of(q->context, &device) == 0 ? (int)device : -1; // the context may be gone by then
	int64_t backlog = __atomic_add_fetch(&gpumem_backlog, 1, __ATOMIC_SEQ_CST);
	q->next = newest;
	while (!atomic_compare_exchange_weak(&newest, &q->next, q)) {}
	if (e->question) return await_answer(q);
	int lockstep = f && gpumem_is_on(GPUMEM_LOCKSTEP); // Go reads a counter after each call, before the next can move it
	if (lockstep || backlog % WAKE_EVERY == 0) wake();
	for (int naps = 0; lockstep && naps < PATIENCE_NAPS / 100 && __atomic_load_n(&gpumem_backlog, __ATOMIC_SEQ_CST); naps++) usleep(NAP_US);
	return 0;
}

// Returns the events, oldest first.
gpumem_event *gpumem_dequeue_all(void) {
	gpumem_event *oldest = NULL;
	for (gpumem_event *e = atomic_exchange(&newest, NULL), *next; e; oldest = e, e = next) {
		next = e->next;
		e->next = oldest;
	}
	return oldest;
}

int gpumem_claim(gpumem_event *e) { return change(e, GPUMEM_ASKED, GPUMEM_CLAIMED); }

void gpumem_done(gpumem_event *e, int answer) {
	bytes -= e->bytes;
	if (!change(e, GPUMEM_CLAIMED, answer ? GPUMEM_YES : GPUMEM_NO)) free(e);
	__atomic_sub_fetch(&gpumem_backlog, 1, __ATOMIC_SEQ_CST);
}

int gpumem_lost(void) { return lost; }

// Given a handle that has ended, the driver may crash. So it is asked about
// a queued event only if nothing has ended since, and nothing ends meanwhile.
void gpumem_ending(void) {
	endings++;
	for (int naps = 0; asking && naps < 4 * PATIENCE_NAPS; naps++) usleep(NAP_US);
}

int gpumem_ask_begin(uint64_t then) {
	asking++;
	return endings == then;
}

void gpumem_ask_end(void) { asking--; }
