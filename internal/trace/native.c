//go:build linux && cgo

// C stacks. Unwinding takes microseconds, so each stack is unwound once and put in a
// tree, along with where its return addresses lie. A return address fixes the size of
// the next frame, so a later call can follow the tree by reading just those places.
//
// The end of the stack also tells whether the thread may enter Go: only if a goroutine is
// calling C on this very stack. A native thread, a thread's destructors and a fiber end elsewhere.

#define _GNU_SOURCE
#include "callback.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

enum { MAX_DEPTH = 128, MAX_NODES = 1 << 20 };
#define NOWHERE UINTPTR_MAX

// How a stack ends. It is cut short where code has no unwinding tables.
enum { NOT_HERE, IN_GO, IN_NATIVE, CUT_SHORT };

struct node {
	uintptr_t offset, pc; // offset is from gpumem_native_stack's own frame
	struct node *parent, *sibling;
	struct node *_Atomic child;
	gpumem_file *file;
	int may_unload; // the file of this frame or of an inner one
	atomic_int ends;
	uintptr_t top; // for IN_GO, the offset of Go's frame
};

static struct node *_Atomic root; // a new one whenever a file that the tree names is unloaded
static _Atomic uint64_t unloads;
static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
static int nodes;
static uintptr_t exit_function = NOWHERE;

// Where Go's call of C returns to; where that frame holds the goroutine's record; and two places in the record.
static uintptr_t go_pc, record_offset = NOWHERE, id_offset, nocallback_offset;

struct unwound {
	uintptr_t base, floor, exit;
	int depth, ends;
	uintptr_t offset[MAX_DEPTH], pc[MAX_DEPTH];
};

static __attribute__((no_sanitize("address"))) _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument) {
	struct unwound *u = argument;
	uintptr_t pc = _Unwind_GetIP(context), top = _Unwind_GetCFA(context), offset = NOWHERE;
	u->ends = !pc ? IN_NATIVE : pc == go_pc ? IN_GO : CUT_SHORT;
	if (!pc) return _URC_END_OF_STACK;
	if (_Unwind_GetRegionStart(context) == u->exit) gpumem_stop();
	if (top <= u->base) return _URC_NO_REASON;
	if (top - u->floor < 1 << 20) // else the unwinder has crossed to another stack
		for (uintptr_t at = top - sizeof at; at >= u->floor && offset == NOWHERE; at -= sizeof at)
			if (*(uintptr_t *)at == pc) offset = at - u->base;
	u->floor = top;
	if (u->depth == MAX_DEPTH) u->depth--; // keep the outermost
	u->offset[u->depth] = offset;
	u->pc[u->depth++] = pc;
	return u->ends == IN_GO ? _URC_END_OF_STACK : _URC_NO_REASON;
}

// Go calls this directly. It returns go_pc, for Go to check.
__attribute__((no_sanitize("address"))) uintptr_t gpumem_native_start(uintptr_t goroutine, uintptr_t id) {
	if (root) return go_pc;
	void *function = dlsym(RTLD_NEXT, "exit"); // its address, taken here, could be that of a stub in the program
	if (function) exit_function = (uintptr_t)function;
	uintptr_t base = (uintptr_t)__builtin_frame_address(0);
	struct unwound u = {.base = base, .floor = base, .exit = NOWHERE};
	_Unwind_Backtrace(note_frame, &u);
	if (!u.depth) return 0;
	for (uintptr_t at = 0; goroutine && at < 4 * sizeof at && record_offset == NOWHERE; at += sizeof at)
		if (*(uintptr_t *)(u.floor + at) == goroutine) record_offset = at;
	id_offset = id;
	root = calloc(1, sizeof *root);
	return go_pc = u.pc[u.depth - 1];
}

__attribute__((no_sanitize("address"))) void gpumem_copy_goroutine(uintptr_t goroutine, unsigned char *to) {
	for (int i = 0; i < GPUMEM_GOROUTINE_BYTES; i++) to[i] = ((volatile unsigned char *)goroutine)[i];
}

void gpumem_copy_goroutine_nocallback(uintptr_t goroutine, unsigned char *to) { gpumem_copy_goroutine(goroutine, to); }
void gpumem_set_nocallback_offset(uintptr_t offset) { nocallback_offset = offset; }

static struct node *child_of(struct node *parent, uintptr_t offset, uintptr_t pc) {
	struct node *n = parent->child;
	while (n && (n->offset != offset || n->pc != pc)) n = n->sibling;
	if (n || nodes == MAX_NODES || !(n = calloc(1, sizeof *n))) return n;
	nodes++;
	n->offset = offset;
	n->pc = pc;
	n->file = gpumem_file_at(pc - 1);
	n->may_unload = parent->may_unload || !n->file || (*n->file->path && !strstr(n->file->path, "/libcuda.so") && !strstr(n->file->path, "/libcupti.so"));
	n->parent = parent;
	n->sibling = parent->child;
	parent->child = n;
	return n;
}

// Without room in the tree, it describes the end of the stack in spare.
static __attribute__((noinline)) struct node *unwind(uintptr_t base, struct node *spare) {
	struct unwound u = {.base = base, .floor = base, .exit = exit_function, .ends = CUT_SHORT};
	_Unwind_Backtrace(note_frame, &u);
	pthread_mutex_lock(&growing);
	struct node *n = u.depth ? root : NULL;
	for (int i = 0; n && i < u.depth; i++) n = child_of(n, u.offset[i], u.pc[i]);
	if (!n) n = spare;
	n->top = u.floor - base;
	n->ends = u.ends;
	pthread_mutex_unlock(&growing);
	return n;
}

// This takes a lock of the loader's, so it is left out where it can be.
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

__attribute__((noinline, no_sanitize("address"))) gpumem_stack gpumem_native_stack(int shown) {
	uintptr_t base = (uintptr_t)__builtin_frame_address(0), room = room_above(base);
	struct node *tree = root, *n = tree, spare;
	while (n && !n->ends) {
		n = n->child;
		while (n && (n->offset >= room || *(uintptr_t *)(base + n->offset) != n->pc)) n = n->sibling;
	}
	if (shown && (!n || n->may_unload)) notice_unloads();
	if (!n || tree != root) n = unwind(base, &spare);
	gpumem_stack stack = {.id = n == &spare ? 0 : (uintptr_t)n, .may_enter_go = n->ends == IN_GO && room};
	if (n->ends == CUT_SHORT)
		for (uintptr_t at = 0; at + sizeof at <= room && !stack.may_enter_go; at += sizeof at) stack.may_enter_go = *(uintptr_t *)(base + at) == go_pc;
	if (n->ends == IN_GO && record_offset != NOWHERE) {
		const char *record = *(const char **)(base + n->top + record_offset);
		stack.goroutine = *(const uint64_t *)(record + id_offset);
		if (nocallback_offset && record[nocallback_offset]) stack.may_enter_go = 0;
	}
	return stack;
}

gpumem_frame gpumem_native_frame(uintptr_t id) {
	const struct node *n = (const struct node *)id;
	return (gpumem_frame){n->parent->parent ? (uintptr_t)n->parent : 0, n->file, n->pc - 1};
}
