#pragma once

#include <stddef.h>
#include <stdint.h>

// The start of CUpti_CallbackData.
typedef struct {
	int site;
	const char *name;
	void *params;
	int *result;
	const char *symbol;
	uintptr_t context;
	uint32_t context_id;
	uint64_t *correlation;
} gpumem_cupti_call;

// CUpti_ModuleResourceData, CUpti_ResourceData and CUpti_StateData.
typedef struct {
	uint32_t id;
	size_t size;
	const char *cubin;
} gpumem_cupti_module;

typedef struct {
	uintptr_t context, handle;
	gpumem_cupti_module *module;
} gpumem_cupti_resource;

typedef struct {
	int result;
	const char *message;
} gpumem_cupti_state;

enum { GPUMEM_DRIVER_DOMAIN = 1, GPUMEM_RESOURCE_DOMAIN = 3, GPUMEM_MODULE_LOADED = 6, GPUMEM_ENTER = 0, GPUMEM_OUT_OF_MEMORY = 2, GPUMEM_IDS = 2048 };

// What the callback does for a driver function, besides telling Go of its return.
enum {
	GPUMEM_NATIVE = 1 << 0,    // its C stack is shown
	GPUMEM_RELEASES = 1 << 1,  // take the tick on entry
	GPUMEM_GATED = 1 << 2,     // keep our own driver calls out while it runs
	GPUMEM_CAPTURING = 1 << 3, // ignore it unless a capture is open
	GPUMEM_FALLIBLE = 1 << 4,  // it may be made to fail
	GPUMEM_LAUNCHES = 1 << 5,  // it takes its turn while launches are serialised
	GPUMEM_LOADS = 1 << 6,     // code that it loads was asked for
	GPUMEM_HEARTBEAT = 1 << 7, // only count it
	GPUMEM_DETAIL = 1 << 8,    // its callback is off while nobody needs it
	GPUMEM_BEGINS = 1 << 9,    // it begins a capture
	GPUMEM_ENDS = 1 << 10,     // it ends something that a queued event may ask the driver about
	GPUMEM_POOLING = 1 << 11,  // it may move the driver's count of pool or graph memory
};

// What a thread's calls are to the tracer.
enum { GPUMEM_TRACED, GPUMEM_OURS, GPUMEM_OURS_FAILING, GPUMEM_CALIBRATING };

// The process-wide switches. Each is a count of those who want it on.
enum { GPUMEM_CAPTURES, GPUMEM_INJECTIONS, GPUMEM_SERIALISERS, GPUMEM_DETAILS, GPUMEM_LOCKSTEP, GPUMEM_SWITCHES };

// A parameter that points to something which a queued event must copy: so many bytes for each of a count, if it has one.
typedef struct {
	uint16_t offset, bytes, count_offset, count_bytes;
	uint16_t inner; // the offsets are in what the previous one points to
} gpumem_pointer;

enum { GPUMEM_POINTERS = 3 };

typedef struct {
	unsigned flags, params_bytes;
	gpumem_pointer pointers[GPUMEM_POINTERS];
} gpumem_function;

// What became of a queued question.
enum { GPUMEM_NO_QUESTION, GPUMEM_ASKED, GPUMEM_CLAIMED, GPUMEM_ABANDONED, GPUMEM_YES, GPUMEM_NO };

// A driver call, or a notice of CUPTI's. For a notice, params and size are a module's code, and symbol is an error's text.
typedef struct gpumem_event {
	int domain;
	uint32_t id;
	int result, injected, ours, loading;
	uintptr_t params, symbol, context, native, thread;
	uint64_t tick, size;

	// Only for those that are queued.
	int queued, device, question;
	uint64_t goroutine, endings, bytes;
	struct gpumem_event *next;
} gpumem_event;

// callback.c
uintptr_t gpumem_callback_address(void);
void gpumem_watch(uint32_t id, gpumem_function function);
int gpumem_set_thread_mode(int mode);
void gpumem_switch(int which, int delta);
int gpumem_is_on(int which);
uint64_t gpumem_heartbeats(void);
void gpumem_stop(void);
int gpumem_has_stopped(void);

// detail.c
void gpumem_detail_start(uintptr_t enable, uintptr_t subscriber);
void gpumem_detail_used(uint32_t id);
uint64_t gpumem_detail_wake(void);
uint64_t gpumem_detail_sleeps(void);

// queue.c
extern int64_t gpumem_backlog;
void gpumem_queue_start(uintptr_t device_of);
int gpumem_enqueue(const gpumem_event *e, const gpumem_function *function);
gpumem_event *gpumem_dequeue_all(void);
int gpumem_claim(gpumem_event *e);
void gpumem_done(gpumem_event *e, int answer);
int gpumem_lost(void);
void gpumem_ending(void);
int gpumem_ask_begin(uint64_t endings);
void gpumem_ask_end(void);

// gate.c
void gpumem_gate_program_enter(void);
void gpumem_gate_program_leave(void);
int gpumem_gate_enter(void);
void gpumem_gate_leave(void);
int gpumem_turn_take(void);
void gpumem_turn_give(void);
int gpumem_turn_is_free(void);
void gpumem_pooling_enter(void);
void gpumem_pooling_leave(void);
uint64_t gpumem_still_begin(void);
int gpumem_still_end(uint64_t begun);

// files.c, under native.c's lock, except gpumem_unloads
typedef struct gpumem_file {
	const char *path;
	uintptr_t base, start, end;
	uint64_t fingerprint;
	int64_t stamp;
	struct gpumem_file *next;
} gpumem_file;

gpumem_file *gpumem_file_at(uintptr_t address);
uint64_t gpumem_unloads(void);
int gpumem_forget_unloaded(void);

// native.c
typedef struct {
	uintptr_t inner; // the id of the stack without this, its outermost frame; 0 if that is empty
	gpumem_file *file;
	uintptr_t pc;
} gpumem_frame;

typedef struct {
	uintptr_t id;
	int may_enter_go;
	uint64_t goroutine; // that made the call, if that is known
} gpumem_stack;

enum { GPUMEM_GOROUTINE_BYTES = 320 };

uintptr_t gpumem_native_start(uintptr_t goroutine, uintptr_t id_offset);
void gpumem_copy_goroutine(uintptr_t goroutine, unsigned char *to);
void gpumem_copy_goroutine_nocallback(uintptr_t goroutine, unsigned char *to);
void gpumem_set_nocallback_offset(uintptr_t offset);
gpumem_stack gpumem_native_stack(int shown);
gpumem_frame gpumem_native_frame(uintptr_t id);
