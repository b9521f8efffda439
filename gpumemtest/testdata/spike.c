// A native thread whose memory rises and at once falls again. Preloaded, this
// also stretches that thread's naps, so that a busy machine cannot outlast them.

#include <pthread.h>
#include <stdint.h>
#include <time.h>

enum { LONG_NAP_US = 100000 };

static int (*set_context)(uintptr_t), (*allocate)(uintptr_t *, size_t), (*release)(uintptr_t);
static uintptr_t context;
static __thread int patient;

int usleep(unsigned us) {
	if (patient && us < LONG_NAP_US) us = LONG_NAP_US;
	return nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000L}, NULL);
}

int native_start(void *setter, void *allocator, void *releaser, uintptr_t ctx) {
	set_context = setter, allocate = allocator, release = releaser, context = ctx;
	return 0;
}

static void *spike(void *bytes) {
	uintptr_t address;
	patient = 1;
	intptr_t failed = set_context(context) || allocate(&address, (size_t)bytes) || release(address);
	return (void *)failed;
}

int spike_on_thread(size_t bytes) {
	pthread_t thread;
	void *failed;
	return pthread_create(&thread, NULL, spike, (void *)bytes) || pthread_join(thread, &failed) || failed;
}
