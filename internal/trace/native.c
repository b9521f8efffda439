//go:build linux && cgo

// C stacks. Unwinding takes microseconds, so each stack is unwound once and put in a
// tree, along with where its return addresses lie. A return address fixes the size of
// the next frame, so a later call can follow the tree by reading just those places.

#define _GNU_SOURCE
#include "callback.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unwind.h>

enum { MAX_DEPTH = 128, MAX_NODES = 1 << 20 };
#define NOWHERE UINTPTR_MAX

struct node {
	uintptr_t offset, pc; // offset is from gpumem_native_stack's own frame
	struct node *parent, *sibling;
	struct node *_Atomic child;
	gpumem_file *file;
	atomic_int ends;
};

static struct node *_Atomic root; // a new one whenever a file that the tree names is unloaded
static _Atomic uint64_t unloads;
static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
static int nodes;
static uintptr_t exit_function = NOWHERE;

// The address of exit, taken here, could be that of a stub in the program.
void gpumem_native_start(void) {
	if (!root) root = calloc(1, sizeof *root);
	void *function = dlsym(RTLD_NEXT, "exit");
	if (function) exit_function = (uintptr_t)function;
}

struct unwound {
	uintptr_t base, floor, exit;
	int depth;
	uintptr_t offset[MAX_DEPTH], pc[MAX_DEPTH];
};

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument) {
	struct unwound *u = argument;
	uintptr_t pc = _Unwind_GetIP(context), top = _Unwind_GetCFA(context), offset = NOWHERE;
	if (!pc || u->depth == MAX_DEPTH) return _URC_END_OF_STACK;
	if (_Unwind_GetRegionStart(context) == u->exit) gpumem_stop();
	if (top <= u->base) return _URC_NO_REASON;
	if (top - u->floor < 1 << 20) // else the unwinder has crossed to another stack
		for (uintptr_t at = top - sizeof at; at >= u->floor && offset == NOWHERE; at -= sizeof at)
			if (*(uintptr_t *)at == pc) offset = at - u->base;
	u->floor = top;
	u->offset[u->depth] = offset;
	u->pc[u->depth++] = pc;
	return _URC_NO_REASON;
}

static struct node *child_of(struct node *parent, uintptr_t offset, uintptr_t pc) {
	struct node *n = parent->child;
	while (n && (n->offset != offset || n->pc != pc)) n = n->sibling;
	if (n || nodes == MAX_NODES || !(n = calloc(1, sizeof *n))) return n;
	nodes++;
	n->offset = offset;
	n->pc = pc;
	n->file = gpumem_file_at(pc - 1);
	n->parent = parent;
	n->sibling = parent->child;
	parent->child = n;
	return n;
}

static __attribute__((noinline)) struct node *unwind(uintptr_t base) {
	struct unwound u = {.base = base, .floor = base, .exit = exit_function};
	_Unwind_Backtrace(note_frame, &u);
	pthread_mutex_lock(&growing);
	struct node *n = u.depth ? root : NULL;
	for (int i = 0; n && i < u.depth; i++) n = child_of(n, u.offset[i], u.pc[i]);
	if (n) n->ends = 1;
	pthread_mutex_unlock(&growing);
	return n;
}

static void notice_unloads(void) {
	uint64_t now = gpumem_unloads();
	if (now == unloads) return;
	pthread_mutex_lock(&growing);
	if (gpumem_forget_unloaded()) root = calloc(1, sizeof *root);
	unloads = now;
	pthread_mutex_unlock(&growing);
}

// Returns how many bytes above an address are surely this thread's stack.
static uintptr_t room_above(uintptr_t address) {
	static __thread uintptr_t low, size;
	if (!low) {
		pthread_attr_t attributes;
		low = 1;
		if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
			pthread_attr_getstack(&attributes, (void **)&low, (size_t *)&size);
			pthread_attr_destroy(&attributes);
		}
	}
	return address - low < size ? low + size - address : 0;
}

__attribute__((noinline, no_sanitize("address"))) uintptr_t gpumem_native_stack(void) {
	uintptr_t base = (uintptr_t)__builtin_frame_address(0), room = room_above(base);
	notice_unloads();
	struct node *n = root;
	while (n && !n->ends) {
		n = n->child;
		while (n && (n->offset >= room || *(uintptr_t *)(base + n->offset) != n->pc)) n = n->sibling;
	}
	if (!n) n = unwind(base);
	__asm__ volatile("" ::: "memory"); // no tail call: base must stay a live frame
	return (uintptr_t)n;
}

gpumem_frame gpumem_native_frame(uintptr_t id) {
	const struct node *n = (const struct node *)id;
	return (gpumem_frame){n->parent->parent ? (uintptr_t)n->parent : 0, n->file, n->pc - 1};
}
