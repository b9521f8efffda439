//go:build linux && cgo

// A queued event outlives its call, so it takes along all that Go will read. One allocation holds,
// in this order, the event, its parameters, its symbol, and what the parameters point to.

#define _GNU_SOURCE
#include "hook.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 256 << 20, SLACK = 32 };

static _Atomic uint64_t bytes_in_copies;

// Each part is aligned and has zeros after it. They end a string, and fill the newer fields of an older struct.
static size_t padded(size_t length) { return (length + SLACK) & ~(size_t)7; }

static int may_use_heap(const void *cubin, size_t size) {
	return memmem(cubin, size, "\0malloc", sizeof "\0malloc") || memmem(cubin, size, "\0free", sizeof "\0free");
}

static size_t params_length(const gpumem_event *e, const gpumem_function *f) {
	if (!e->params) return 0;
	if (f) return f->params_bytes;
	// A notice's are a module's code, which is large, and which Go reads only to find the users of the heap.
	return may_use_heap((const void *)e->params, e->size) ? e->size : 0;
}

// Returns how many bytes a function's ith pointer points to.
static size_t pointed_length(const char *params, const gpumem_function *f, int i) {
	const gpumem_pointer *p = &f->pointers[i];
	if (!p->bytes) return 0;
	const char *holder = params;
	if (p->nested) holder = *(const char *const *)(params + f->pointers[i - 1].offset);
	uint64_t count = 1;
	if (p->count_bytes) memcpy(&count, holder + p->count_offset, p->count_bytes);
	const void *target = *(void *const *)(holder + p->offset);
	return target ? p->bytes * count : 0;
}

static gpumem_queued *allocate(size_t bytes) {
	uint64_t total = atomic_fetch_add(&bytes_in_copies, bytes) + bytes;
	gpumem_queued *q = total <= MAX_BYTES ? calloc(1, bytes) : NULL;
	if (!q) bytes_in_copies -= bytes;
	return q;
}

void gpumem_uncount_copy(uint64_t bytes) { bytes_in_copies -= bytes; }

// Copies a part to *end, and moves that past it. Returns the copy.
static char *append(char **end, const void *part, size_t length) {
	char *copy = *end;
	if (length) memcpy(copy, part, length);
	*end += padded(length);
	return copy;
}

// f is null for a notice. Returns null if the queue is full.
gpumem_queued *gpumem_copy_event(const gpumem_event *e, const gpumem_function *f) {
	const char *params = (const char *)e->params;
	const char *symbol = (const char *)e->symbol;
	size_t params_bytes = params_length(e, f);
	size_t symbol_bytes = symbol ? strlen(symbol) : 0;
	size_t total = sizeof(gpumem_queued) + padded(params_bytes) + padded(symbol_bytes);

	size_t pointed_bytes[GPUMEM_POINTERS] = {0};
	int pointers_are_valid = f && !e->question && e->result == 0; // only the driver's success proves that
	for (int i = 0; pointers_are_valid && i < GPUMEM_POINTERS; i++) {
		pointed_bytes[i] = pointed_length(params, f, i);
		if (pointed_bytes[i]) total += padded(pointed_bytes[i]);
	}

	gpumem_queued *copy = allocate(total);
	if (!copy) return NULL;
	copy->event = *e;
	copy->bytes = total;
	char *end = (char *)(copy + 1);
	char *own_params = append(&end, params, params_bytes);
	char *own_symbol = append(&end, symbol, symbol_bytes);
	copy->event.params = params_bytes ? (uintptr_t)own_params : 0;
	copy->event.symbol = symbol ? (uintptr_t)own_symbol : 0;
	char *previous = NULL;
	for (int i = 0; i < GPUMEM_POINTERS; i++) {
		if (!pointed_bytes[i]) continue;
		char *holder = f->pointers[i].nested ? previous : own_params;
		void **pointer = (void **)(holder + f->pointers[i].offset);
		previous = append(&end, *pointer, pointed_bytes[i]);
		*pointer = previous;
	}
	return copy;
}
