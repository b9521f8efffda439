//go:build linux && cgo

// C stacks. Unwinding takes microseconds, so each stack is unwound once and put in a
// tree, along with where its return addresses lie. A return address fixes the size of
// the next frame, so a later call can follow the tree by reading just those places.
// A function that calls alloca has no fixed size, but it has a frame pointer, which is compared too.
// Following the tree misses the processor's cache at every frame, so a call first tries a guess.
//
// The end of the stack also tells whether the thread may enter Go: only if a goroutine is
// calling C on this very stack. A native thread, a thread's destructors and a fiber end elsewhere.

#define _GNU_SOURCE
#include "hook.h"
#include "tuning.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unwind.h>

// The address sanitizer would object to reading other functions' frames.
#define READS_FRAMES __attribute__((no_sanitize("address")))
#define NOWHERE UINTPTR_MAX

enum { WORD = sizeof(uintptr_t), MAX_DEPTH = 128, MAX_NODES = 1 << 20, MAX_FRAME_BYTES = 1 << 20 };

// How a stack ends. It is cut short where code has no unwinding tables.
enum { GOES_ON, IN_GO, IN_NATIVE, CUT_SHORT };

// A mark is how a frame is recognised. Offsets are from the frame of gpumem_current_stack.
struct mark {
	uintptr_t offset, pc; // where its return address lies, and what that is
	uintptr_t link;       // where a pointer to the word below that has been saved, or NOWHERE
};

// A node is a frame, and its parent the frame that it called. A stack's id is the address of its outermost node.
// Readers take no lock, so nodes are never freed.
struct node {
	struct mark mark;
	struct node *parent, *sibling;
	struct node *_Atomic child;
	gpumem_file *file;
	gpumem_file *with_pool; // the innermost file so far that may have one
	int may_unload;         // the file of this frame or of an inner one
	atomic_int end;
	uintptr_t end_offset;      // of the frame at which the stack ends; as a rule that is Go's
	struct path *_Atomic path; // if the stack ends here, and has come again
};

// A path is the marks of a whole stack, side by side. It is never freed either.
struct path {
	const struct node *tree;
	struct node *outermost;
	int depth;
	struct mark marks[]; // the outermost first
};

// The guess is the stack that last came with the same kind of event, and was as deep in bytes.
enum { GUESS_BITS = 10, MAX_PATH_BYTES = 16 << 20 };
static struct path *_Atomic guesses[1 << GUESS_BITS];

static pthread_mutex_t growing = PTHREAD_MUTEX_INITIALIZER;
static struct node *_Atomic root; // a new one whenever a file that the tree names is unloaded
static _Atomic uint64_t unloads;
static int nodes;
static uintptr_t exit_function = NOWHERE;

// These are learned before the first callback.
static uintptr_t go_pc;                   // where Go's call of C returns to
static uintptr_t record_offset = NOWHERE; // where that frame holds the address of the goroutine's record
static uintptr_t id_offset;               // of the goroutine's id in its record, or 0
static uintptr_t nocallback_offset;       // of its flag for "#cgo nocallback", or 0

struct unwinding {
	uintptr_t base;  // frames below it are left out
	uintptr_t floor; // the top of the last frame so far
	uintptr_t exit;  // the function beneath which tracing stops
	int depth, end;
	uintptr_t frame_pointer, saved_at; // that register in the last frame so far, and the offset of its saved copy
	struct mark marks[MAX_DEPTH];
};

// Searches the last frame so far, from its top down.
static READS_FRAMES uintptr_t offset_of(const struct unwinding *u, uintptr_t top, uintptr_t word) {
	if (top - u->floor >= MAX_FRAME_BYTES) return NOWHERE; // the unwinder has crossed to another stack
	for (uintptr_t at = top - WORD; at >= u->floor; at -= WORD)
		if (*(uintptr_t *)at == word) return at - u->base;
	return NOWHERE;
}

// Returns the link of the frame that ends at top, and moves on to its caller's frame pointer.
static uintptr_t follow_frame_pointer(struct unwinding *u, struct _Unwind_Context *caller, uintptr_t top) {
#ifdef __x86_64__
	enum { RBP = 6 };
	int has_frame_pointer = u->frame_pointer == top - 2 * WORD;
	uintptr_t link = has_frame_pointer ? u->saved_at : NOWHERE;
	uintptr_t callers = _Unwind_GetGR(caller, RBP);
	if (callers != u->frame_pointer) u->saved_at = offset_of(u, top, callers); // this frame has changed it
	u->frame_pointer = callers;
	return link;
#else
	(void)u, (void)caller, (void)top;
	return NOWHERE;
#endif
}

static READS_FRAMES _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *argument) {
	struct unwinding *u = argument;
	uintptr_t pc = _Unwind_GetIP(context);
	uintptr_t top = _Unwind_GetCFA(context);
	if (!pc) {
		u->end = IN_NATIVE;
		return _URC_END_OF_STACK;
	}
	u->end = pc == go_pc ? IN_GO : CUT_SHORT; // unless another frame follows
	if (_Unwind_GetRegionStart(context) == u->exit) gpumem_stop();
	if (top <= u->base) return _URC_NO_REASON;
	if (u->depth == MAX_DEPTH) u->depth--; // keep the outermost
	uintptr_t link = follow_frame_pointer(u, context, top);
	u->marks[u->depth] = (struct mark){.offset = offset_of(u, top, pc), .pc = pc, .link = link};
	u->depth++;
	u->floor = top;
	return u->end == IN_GO ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static READS_FRAMES uintptr_t find_record(uintptr_t go_frame, uintptr_t record) {
	for (uintptr_t at = 0; record && at < 4 * WORD; at += WORD)
		if (*(uintptr_t *)(go_frame + at) == record) return at;
	return NOWHERE;
}

// Go must call this directly, with the address of the calling goroutine's record. Go's
// frames have no unwinding tables, so the last frame that the unwinder reaches is Go's first.
READS_FRAMES gpumem_go_call gpumem_learn_go_call(uintptr_t record) {
	if (!root) {
		void *function = dlsym(RTLD_NEXT, "exit"); // its address, taken here, could be that of a stub in the program
		if (function) exit_function = (uintptr_t)function;
		uintptr_t base = (uintptr_t)__builtin_frame_address(0);
		struct unwinding u = {.base = base, .floor = base, .exit = NOWHERE};
		_Unwind_Backtrace(note_frame, &u);
		if (!u.depth) return (gpumem_go_call){0};
		go_pc = u.marks[u.depth - 1].pc;
		record_offset = find_record(u.floor, record);
		root = calloc(1, sizeof *root);
	}
	return (gpumem_go_call){.return_pc = go_pc, .holds_record = record_offset != NOWHERE};
}

void gpumem_set_record_offsets(uintptr_t id, uintptr_t nocallback) {
	id_offset = id;
	nocallback_offset = nocallback;
}

READS_FRAMES void gpumem_copy_record(uintptr_t record, unsigned char *to, size_t bytes) {
	for (size_t i = 0; i < bytes; i++) to[i] = ((volatile unsigned char *)record)[i];
}

// stack.go marks this one "#cgo nocallback".
void gpumem_copy_record_nocallback(uintptr_t record, unsigned char *to, size_t bytes) {
	gpumem_copy_record(record, to, bytes);
}

static int may_unload(const gpumem_file *file) {
	if (!file) return 1;
	int is_program = !*file->path;
	return !is_program && !strstr(file->path, "/libcuda.so") && !strstr(file->path, "/libcupti.so");
}

// Finds or adds a child, under the lock. Returns null if there is no room.
static struct node *child_of(struct node *parent, struct mark mark) {
	for (struct node *n = parent->child; n; n = n->sibling)
		if (memcmp(&n->mark, &mark, sizeof mark) == 0) return n;
	struct node *n = nodes < MAX_NODES ? calloc(1, sizeof *n) : NULL;
	if (!n) return NULL;
	nodes++;
	n->mark = mark;
	n->file = gpumem_is_in_wrapper(mark.pc - 1) ? NULL : gpumem_file_at(mark.pc - 1);
	n->with_pool = parent->with_pool;
	if (!n->with_pool && n->file && n->file->may_have_pool) n->with_pool = n->file;
	n->may_unload = parent->may_unload || may_unload(n->file);
	n->parent = parent;
	n->sibling = parent->child;
	parent->child = n; // last, since readers see it at once
	return n;
}

// The slow way to a stack's outermost node. Without room in the tree, it describes the stack's end in spare.
static SELDOM struct node *unwind(uintptr_t base, struct node *spare) {
	struct unwinding u = {.base = base, .floor = base, .exit = exit_function, .end = CUT_SHORT};
	_Unwind_Backtrace(note_frame, &u);
	pthread_mutex_lock(&growing);
	struct node *n = u.depth ? root : NULL;
	for (int i = 0; n && i < u.depth; i++) n = child_of(n, u.marks[i]);
	if (!n) n = spare;
	n->end_offset = u.floor - base;
	n->end = u.end;
	pthread_mutex_unlock(&growing);
	return n;
}

// The mark must lie within the stack. Without its link, an old return address in alloca's memory could pass.
static READS_FRAMES int is_on_stack(const struct mark *m, uintptr_t base) {
	uintptr_t at = base + m->offset;
	return *(uintptr_t *)at == m->pc && (m->link == NOWHERE || *(uintptr_t *)(base + m->link) == at - WORD);
}

// The quick way to a stack's outermost node. Returns null if the stack is not in the tree.
static READS_FRAMES struct node *look_up(const struct node *tree, uintptr_t base, uintptr_t room) {
	for (struct node *n = tree ? tree->child : NULL; n;) {
		if (n->mark.offset >= room || !is_on_stack(&n->mark, base)) n = n->sibling;
		else if (n->end == GOES_ON) n = n->child;
		else return n;
	}
	return NULL;
}

// Under the lock. Returns null if there is no room.
static struct path *new_path(const struct node *tree, struct node *outermost) {
	static size_t all_bytes;
	int depth = 0;
	for (const struct node *n = outermost; n != tree; n = n->parent) depth++;
	size_t bytes = sizeof(struct path) + depth * sizeof(struct mark);
	struct path *p = all_bytes < MAX_PATH_BYTES ? malloc(bytes) : NULL;
	if (!p) return NULL;
	all_bytes += bytes;
	*p = (struct path){.tree = tree, .outermost = outermost, .depth = depth};
	const struct node *n = outermost;
	for (int i = 0; i < depth; i++, n = n->parent) p->marks[i] = n->mark;
	return p;
}

// Is look_up, after a wrong guess. It puts the stack that it finds in the slot, as the next guess.
static APART struct node *look_up_for(struct path *_Atomic *slot, struct node *tree, uintptr_t base, uintptr_t room) {
	struct node *n = look_up(tree, base, room);
	if (!n) return NULL;
	if (!n->path && pthread_mutex_trylock(&growing) == 0) {
		if (!n->path) n->path = new_path(tree, n);
		pthread_mutex_unlock(&growing);
	}
	atomic_store_explicit(slot, n->path, memory_order_release);
	return n;
}

// Inner frames lie lower, so the outermost alone can be out of the room.
static READS_FRAMES int is_right(const struct path *guess, const struct node *tree, uintptr_t base, uintptr_t room) {
	if (!guess || guess->tree != tree || guess->marks[0].offset >= room) return 0;
	for (int i = 0; i < guess->depth; i++)
		if (!is_on_stack(&guess->marks[i], base)) return 0;
	return 1;
}

// This takes a lock of the loader's, so it is left out where it can be.
static APART void notice_unloads(void) {
	uint64_t now = gpumem_unloads();
	if (now == unloads) return;
	pthread_mutex_lock(&growing);
	int tree_is_stale = gpumem_forget_unloaded();
	if (tree_is_stale) root = calloc(1, sizeof *root);
	unloads = now;
	pthread_mutex_unlock(&growing);
}

// Returns the gpumem_file that holds an address, or 0.
uintptr_t gpumem_find_file(uintptr_t address) {
	notice_unloads();
	pthread_mutex_lock(&growing);
	gpumem_file *file = gpumem_file_at(address);
	pthread_mutex_unlock(&growing);
	return (uintptr_t)file;
}

// A file that is loaded again at the same address looks as it did, but has lost its hooks. So any unload undoes this.
void gpumem_mark_announced(gpumem_file *file) { __atomic_store_n(&file->announced, unloads + 1, __ATOMIC_SEQ_CST); }

static int is_announced(const gpumem_file *file) {
	return __atomic_load_n(&file->announced, __ATOMIC_SEQ_CST) == unloads + 1;
}

static __thread uintptr_t stack_low, stack_size;

static SELDOM void find_thread_stack(void) {
	stack_low = 1; // so that a failure is not tried again
	pthread_attr_t attributes;
	int failed = pthread_getattr_np(pthread_self(), &attributes);
	if (failed) return;
	pthread_attr_getstack(&attributes, (void **)&stack_low, (size_t *)&stack_size);
	pthread_attr_destroy(&attributes);
}

// Returns how many bytes above an address are surely this thread's stack. On a fiber that is 0.
static uintptr_t room_above(uintptr_t address) {
	if (!stack_low) find_thread_stack();
	return address - stack_low < stack_size ? stack_low + stack_size - address : 0;
}

// Where the unwinder cannot go on, the best sign of a call from Go is its return address, anywhere above that.
static APART READS_FRAMES int has_go_pc(uintptr_t base, uintptr_t room, uintptr_t unwound) {
	for (uintptr_t at = unwound < room ? unwound : 0; at + WORD <= room; at += WORD)
		if (*(uintptr_t *)(base + at) == go_pc) return 1;
	return 0;
}

// shown says that a report may show the stack, which must then name no file that has been unloaded.
// kind is any number that tells the caller's events apart.
__attribute__((noinline)) READS_FRAMES gpumem_stack gpumem_current_stack(int shown, uint32_t kind) {
	uintptr_t base = (uintptr_t)__builtin_frame_address(0);
	uintptr_t room = room_above(base);
	struct node *tree = root;
	struct path *_Atomic *slot = &guesses[((uint32_t)room + (kind << 20)) * 0x9e3779b9u >> (32 - GUESS_BITS)];
	const struct path *guess = *slot;
	struct node *n = is_right(guess, tree, base, room) ? guess->outermost : look_up_for(slot, tree, base, room);
	struct node spare;
	spare.with_pool = NULL;
	if (shown && (!n || n->may_unload)) notice_unloads();
	if (!n || tree != root) n = unwind(base, &spare);

	gpumem_stack stack = {.id = n == &spare ? 0 : (uintptr_t)n, .native_thread = n->end == IN_NATIVE};
	if (shown && n->with_pool && !is_announced(n->with_pool)) stack.unannounced = n->with_pool;
	// Entering Go beneath "#cgo nocallback" ends the program. If we cannot see that flag, any call may be one.
	int sees_flag = nocallback_offset != 0;
	if (n->end == CUT_SHORT) {
		stack.may_enter_go = sees_flag && has_go_pc(base, room, n->end_offset);
	} else if (n->end == IN_GO && record_offset != NOWHERE) {
		const char *record = *(const char **)(base + n->end_offset + record_offset);
		if (id_offset) stack.goroutine = *(const uint64_t *)(record + id_offset);
		stack.may_enter_go = room && sees_flag && !record[nocallback_offset];
	}
	return stack;
}

gpumem_frame gpumem_outermost_frame(uintptr_t id) {
	const struct node *n = (const struct node *)id;
	int is_innermost = !n->parent->parent;
	return (gpumem_frame){.inner = is_innermost ? 0 : (uintptr_t)n->parent, .file = n->file, .pc = n->mark.pc - 1};
}
