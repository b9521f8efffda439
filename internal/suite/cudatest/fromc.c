//go:build linux && cgo

#include <pthread.h>

#include "_cgo_export.h"

static void *call(void *handle) {
	cudatestCalledBack((uintptr_t)handle);
	return NULL;
}

void cudatest_call_back(uintptr_t handle, int on_new_thread) {
	pthread_t thread;
	if (!on_new_thread) call((void *)handle);
	else if (pthread_create(&thread, NULL, call, (void *)handle) == 0) pthread_join(thread, NULL);
}
