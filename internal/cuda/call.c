//go:build linux && cgo

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

#include "call.h"

typedef uintptr_t word;
typedef word (*function)(word, word, word, word, word, word, word, word, word, word, word);
typedef int (*context_getter)(word *);
typedef int (*context_setter)(word);

// Switching the context and calling happen in one C call, so the goroutine
// cannot change threads in between and needs no lock.
gpumem_reply gpumem_call(gpumem_request r) {
	gpumem_reply reply = {0};
	word *a = r.arg;
	int outs = 0;
	for (int i = 0; i < GPUMEM_ARGS && outs < GPUMEM_OUTS; i++)
		if (a[i] == UINTPTR_MAX) a[i] = (word)&reply.out[outs++];

	word current = 0;
	if (r.context) ((context_getter)r.switcher.current)(&current);
	int switching = current != r.context;
	if (switching) {
		reply.result = ((context_setter)r.switcher.push)(r.context);
		if (reply.result) return reply;
	}
	reply.result = ((function)r.function)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
	if (switching) ((context_getter)r.switcher.pop)(&current);
	return reply;
}

// dlerror's text belongs to the thread, so it is fetched here and not from Go.
gpumem_opened gpumem_dlopen(const char *path, int only_if_loaded) {
	gpumem_opened o = {.handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL | (only_if_loaded ? RTLD_NOLOAD : 0))};
	const char *error = o.handle ? NULL : dlerror();
	if (error) snprintf(o.error, sizeof o.error, "%s", error);
	return o;
}

uintptr_t gpumem_dlsym(uintptr_t handle, const char *name) { return (uintptr_t)dlsym((void *)handle, name); }

const char *gpumem_file_of(uintptr_t address) {
	Dl_info info;
	return dladdr((void *)address, &info) ? info.dli_fname : NULL;
}
