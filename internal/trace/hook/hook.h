// What the C files share with each other and with Go. The flags, modes and switches are explained in types.go.

#pragma once

#include <stdbool.h>

#include "cupti_abi.h"

enum {
	GPUMEM_SHOWS_STACK = 1 << 0,
	GPUMEM_RELEASES = 1 << 1,
	GPUMEM_GATED = 1 << 2,
	GPUMEM_ONLY_IN_CAPTURE = 1 << 3,
	GPUMEM_FALLIBLE = 1 << 4,
	GPUMEM_LAUNCHES = 1 << 5,
	GPUMEM_LOADS = 1 << 6,
	GPUMEM_HEARTBEAT = 1 << 7,
	GPUMEM_DETAIL = 1 << 8,
	GPUMEM_BEGINS_CAPTURE = 1 << 9,
	GPUMEM_ENDS_HANDLES = 1 << 10,
	GPUMEM_MOVES_POOLS = 1 << 11,
	GPUMEM_FREES_MEMORY = 1 << 12,
	GPUMEM_TELLS_MEMORY = 1 << 13,
};

enum { GPUMEM_TRACED, GPUMEM_UNTRACED, GPUMEM_FAILING, GPUMEM_CALIBRATING };

enum {
	GPUMEM_CAPTURES,
	GPUMEM_INJECTIONS,
	GPUMEM_SERIAL_LAUNCHES,
	GPUMEM_DETAILS,
	GPUMEM_LOCKSTEP,
	GPUMEM_ROOMS,
	GPUMEM_PROPERTIES,
	GPUMEM_SWITCHES,
};

enum { GPUMEM_PROPERTIES_ID = GPUMEM_IDS - 1 };

// See Pointer in types.go.
typedef struct {
	uint16_t offset, bytes, count_offset, count_bytes, nested;
} gpumem_pointer;

enum { GPUMEM_POINTERS = 3 };

// See Function in types.go.
typedef struct {
	unsigned flags, params_bytes;
	gpumem_pointer pointers[GPUMEM_POINTERS];
} gpumem_function;

// The states of a question. Go claims one that is asked and then answers it, unless its asker has abandoned it.
enum { GPUMEM_NO_QUESTION, GPUMEM_ASKED, GPUMEM_CLAIMED, GPUMEM_ABANDONED, GPUMEM_YES, GPUMEM_NO };

// Go reads this as its Event: see types.go. Each call has one, and beyond 80 bytes compilers clear it slowly.
typedef struct {
	int16_t domain;
	bool queued; // it is the start of a gpumem_queued
	uint32_t id;
	int result, question;
	uint64_t tick;
	uintptr_t context, thread, stack, params, symbol;
	bool injected, untraced, loading, in_pool_call;
	uint32_t module;
	uint64_t size;
} gpumem_event;

// And this as its QueuedEvent.
typedef struct gpumem_queued {
	gpumem_event event;
	bool native_thread;
	int device;
	uint64_t goroutine, endings;
	int64_t time;
	uint64_t bytes; // that it takes, with its copies
	struct gpumem_queued *next;
} gpumem_queued;

// files.c. All but gpumem_loads, gpumem_unloads and gpumem_was_unloaded need the lock of stack.c.
typedef struct gpumem_file {
	const char *path; // empty for the program
	uintptr_t base, start, end;
	uint64_t fingerprint;
	int64_t stamp; // when the file was last written
	bool may_have_pool, unloaded;
	uint64_t announced; // when Go was last told of its pool: 1 more than gpumem_unloads then, or 0 for never
	struct gpumem_file *next;
} gpumem_file;

gpumem_file *gpumem_file_at(uintptr_t address);
uint64_t gpumem_loads(void);
uint64_t gpumem_unloads(void);
int gpumem_forget_unloaded(void);
int gpumem_was_unloaded(const gpumem_file *file);

// The domain and the ids of the events about pools.
enum { GPUMEM_POOL_DOMAIN = 1000 };
enum { GPUMEM_HANDED_OUT, GPUMEM_TAKEN_BACK, GPUMEM_POOL_ENDED, GPUMEM_POOL_FILE_SEEN };

// Go reads this as its Block: see types.go.
typedef struct {
	gpumem_file *file;
	uintptr_t pool, address;
	int64_t bytes;
	uint64_t ticket;
	int64_t change, count;
	bool counted;
} gpumem_block;

// callback.c
void gpumem_deliver_block(uint32_t id, const gpumem_block *b);
uintptr_t gpumem_callback_address(void);
void gpumem_watch(uint32_t id, gpumem_function function);
int gpumem_set_mode(int mode);
uintptr_t gpumem_see_real_card_address(void);
void gpumem_move_switch(int which, int delta);
int gpumem_is_on(int which);
uint64_t gpumem_heartbeats(void);
void gpumem_stop(void);
int gpumem_has_stopped(void);

// detail.c
void gpumem_details_start(uintptr_t enable, uintptr_t subscriber);
void gpumem_detail_reported(uint32_t id);
uint64_t gpumem_details_wake(void);
uint64_t gpumem_detail_sleeps(void);

// queue.c
extern int64_t gpumem_backlog; // events that are queued, or being handled; Go reads it without calling C
static inline int gpumem_has_backlog(void) { return __atomic_load_n(&gpumem_backlog, __ATOMIC_SEQ_CST) != 0; }
void gpumem_queue_start(uintptr_t device_of);
int gpumem_enqueue(const gpumem_event *e, const gpumem_function *f, uint64_t goroutine, bool native_thread);
gpumem_queued *gpumem_dequeue_all(void);
int gpumem_claim(gpumem_queued *q);
void gpumem_done(gpumem_queued *q, int answer);
int gpumem_lost_events(void);

// copy.c
gpumem_queued *gpumem_copy_event(const gpumem_event *e, const gpumem_function *f);
void gpumem_uncount_copy(uint64_t bytes);

// ending.c
uint64_t gpumem_endings(void);
void gpumem_announce_ending(void);
int gpumem_query_begin(uint64_t endings);
void gpumem_query_end(void);

// gate.c
void gpumem_gated_call_enter(void);
void gpumem_gated_call_leave(void);
int gpumem_gate_enter(void);
void gpumem_gate_leave(void);
int gpumem_launches_lock(void);
void gpumem_launches_unlock(void);
int gpumem_launches_are_locked(void);

// quiet.c
void gpumem_pool_call_enter(void);
void gpumem_pool_call_leave(void);
uint64_t gpumem_quiet_begin(void);
int gpumem_quiet_end(uint64_t begun);

// poolfiles.c
typedef struct {
	int was_listed;
	void *handle;
	uintptr_t file; // a gpumem_file, or 0 if it has been unloaded meanwhile
} gpumem_held_file;

void gpumem_add_pool_pattern(const char *pattern);
int gpumem_may_have_pool(const char *path);
gpumem_held_file gpumem_hold_pool_file(int n);
void gpumem_let_go(gpumem_held_file held);

// wrapper.c. See Role, Hook and Pool in package known.
enum { GPUMEM_HANDS_OUT, GPUMEM_TAKES_BACK, GPUMEM_REPORTS, GPUMEM_ASKS, GPUMEM_ENDS };

typedef struct {
	gpumem_file *file;
	uintptr_t slot, original;
	uintptr_t stub; // the first original, if the loader had yet to bind the slot
	int role, size_at;
	uintptr_t statistics, size_of; // or 0
} gpumem_hook;

uintptr_t gpumem_wrapper_for(gpumem_hook hook);
int gpumem_is_in_wrapper(uintptr_t pc);
int gpumem_in_pool_call(void);

// stack.c
typedef struct {
	uintptr_t inner; // the id of the stack without this, its outermost frame; 0 if that is empty
	gpumem_file *file;
	uintptr_t pc;
} gpumem_frame;

typedef struct {
	uintptr_t id;
	int may_enter_go, native_thread;
	uint64_t goroutine; // that made the call, or 0 if that is not known

	gpumem_file *unannounced; // a file on it that may have a pool, and that Go has to be told of
} gpumem_stack;

// What a call from Go looks like. See CgoSample in package goruntime.
typedef struct {
	uintptr_t return_pc;
	int holds_record;
} gpumem_go_call;

gpumem_go_call gpumem_learn_go_call(uintptr_t record);
void gpumem_set_record_offsets(uintptr_t id, uintptr_t nocallback);
void gpumem_copy_record(uintptr_t record, unsigned char *to, size_t bytes);
void gpumem_copy_record_nocallback(uintptr_t record, unsigned char *to, size_t bytes);
gpumem_stack gpumem_current_stack(int shown, uint32_t kind);
gpumem_frame gpumem_outermost_frame(uintptr_t id);
uintptr_t gpumem_find_file(uintptr_t address);
void gpumem_mark_announced(gpumem_file *file);
