// A library that is handed the driver's functions, so that it runs on the simulator too.

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

static int (*set_context)(uintptr_t), (*allocate)(uintptr_t *, size_t), (*release)(uintptr_t);
static uintptr_t context;

int native_start(void *setter, void *allocator, void *releaser, uintptr_t ctx) {
	set_context = setter, allocate = allocator, release = releaser, context = ctx;
	return 0;
}

int native_work(size_t bytes, int tidy) {
	uintptr_t address;
	return set_context(context) || allocate(&address, bytes) || (tidy && release(address));
}

static void *work_and_end(void *tidy) { return (void *)(intptr_t)native_work(1, tidy != NULL); }

int native_work_on_threads(int count, int tidy) {
	pthread_t threads[count];
	int failed = 0;
	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, work_and_end, tidy ? threads : NULL)) abort();
	for (int i = 0; i < count; i++) {
		void *result;
		pthread_join(threads[i], &result);
		failed |= result != NULL;
	}
	return failed;
}

static void *take_two(void *slabs) {
	set_context(context);
	for (volatile int i = 0; i < 2; i++) allocate((uintptr_t *)slabs + i, 64); // volatile keeps it one call site
	return NULL;
}

int native_take_two_slabs(uintptr_t *first) {
	uintptr_t slabs[2] = {0};
	pthread_t thread;
	int failed = pthread_create(&thread, NULL, take_two, slabs) || pthread_join(thread, NULL);
	*first = slabs[0];
	return failed;
}

static void work_awhile(void) {
	for (int i = 0; i < 2000; i++) native_work(1, 1);
}

int native_work_at_exit(void) { return atexit(work_awhile); }

// These two reach the driver at the same depth.
int native_left(size_t bytes) { return native_work(bytes, 0); }
int native_right(size_t bytes) { return native_work(bytes, 0); }

// Each of these puts some bytes of its own on the stack, and leaves them as they were.
static int pad_then_work(size_t padding) { return __builtin_alloca(padding) ? native_work(1, 0) : 1; }
int native_first_way(size_t padding) { return pad_then_work(padding); }
int native_second_way(size_t padding) { return pad_then_work(padding); }

int native_padded(size_t outer, size_t inner, int second) {
	return __builtin_alloca(outer) ? (second ? native_second_way : native_first_way)(inner) : 1;
}
