#pragma once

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

enum { GPUMEM_DRIVER_DOMAIN = 1, GPUMEM_ENTER = 0, GPUMEM_OUT_OF_MEMORY = 2, GPUMEM_IDS = 2048 };

// What the callback does for a driver function, besides telling Go of its return.
enum {
	GPUMEM_NATIVE = 1 << 0,    // record the C stack
	GPUMEM_RELEASES = 1 << 1,  // take the tick on entry
	GPUMEM_GATED = 1 << 2,     // keep our own driver calls out while it runs
	GPUMEM_CAPTURING = 1 << 3, // ignore it unless a capture is open
	GPUMEM_FALLIBLE = 1 << 4,  // it may be made to fail
	GPUMEM_LAUNCHES = 1 << 5,  // it takes its turn while launches are serialised
	GPUMEM_LOADS = 1 << 6,     // code that it loads was asked for
	GPUMEM_HEARTBEAT = 1 << 7, // only count it
};

// What a thread's calls are to the tracer.
enum { GPUMEM_TRACED, GPUMEM_OURS, GPUMEM_OURS_FAILING, GPUMEM_CALIBRATING };

// The process-wide switches. Each is a count of those who want it on.
enum { GPUMEM_CAPTURES, GPUMEM_INJECTIONS, GPUMEM_SERIALISERS, GPUMEM_SWITCHES };

typedef struct {
	uint32_t id;
	int result, injected;
	uintptr_t params, symbol, context, native, thread;
	uint64_t tick;
} gpumem_event;

uintptr_t gpumem_callback_address(void);
void gpumem_watch(uint32_t id, unsigned flags);
int gpumem_set_thread_mode(int mode);
void gpumem_switch(int which, int delta);
uint64_t gpumem_heartbeats(void);
void gpumem_stop(void);

// gate.c
void gpumem_gate_program_enter(void);
void gpumem_gate_program_leave(void);
int gpumem_gate_enter(void);
void gpumem_gate_leave(void);
int gpumem_turn_take(void);
void gpumem_turn_give(void);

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

void gpumem_native_start(void);
uintptr_t gpumem_native_stack(void);
gpumem_frame gpumem_native_frame(uintptr_t id);
