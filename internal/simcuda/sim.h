// What the simulator's files share. One lock, taken in dispatch.c, guards all of it.
#define _GNU_SOURCE
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(hidden)

typedef uintptr_t word;

enum { DEVICES = 2 };
#define MiB ((size_t)1 << 20)
#define DEVICE_BYTES (81920 * MiB)
#define POOL_STEP (32 * MiB)

enum result {
	OK = 0,
	INVALID_VALUE = 1,
	OUT_OF_MEMORY = 2,
	INVALID_DEVICE = 101,
	INVALID_CONTEXT = 201,
	INVALID_PTX = 218,
	INVALID_HANDLE = 400,
	ILLEGAL_STATE = 401,
	NOT_FOUND = 500,
	CONTEXT_IS_DESTROYED = 709,
	HOST_MEMORY_ALREADY_REGISTERED = 712,
	HOST_MEMORY_NOT_REGISTERED = 713,
	LAUNCH_FAILED = 719,
	SYSTEM_DRIVER_MISMATCH = 803,
	STREAM_CAPTURE_UNSUPPORTED = 900,
	STREAM_CAPTURE_INVALIDATED = 901,
	CAPTURED_EVENT = 907,
};

#define TRY(call) \
	do { \
		int failure_ = (call); \
		if (failure_) return failure_; \
	} while (0)

struct context {
	int device, alive, retains;
	int fault, faulting; // a fault that a wait has reported, and one that the next will
	size_t stack, heap;
};

// Bits, so that a look-up can accept several.
enum type {
	PLAIN = 1 << 0,
	POOLED = 1 << 1,
	GRAPHED = 1 << 2,
	RESERVED = 1 << 3,
	PINNED = 1 << 4,
	REGISTERED = 1 << 5,
	ARRAY = 1 << 6,
	BLOCK = 1 << 7,
	POOL = 1 << 8,
	STREAM = 1 << 9,
	EVENT = 1 << 10,
	GRAPH = 1 << 11,
	EXEC = 1 << 12,
	MODULE = 1 << 13,
	KERNEL = 1 << 14,
	VIEW = 1 << 15,
	ON_DEVICE = PLAIN | POOLED | GRAPHED | RESERVED,
};

struct shape {
	size_t width, height, depth;
	unsigned format, channels, flags;
};

// A range of addresses, or a handle. Device addresses are host addresses.
struct object {
	enum type type;
	word base;
	size_t size;
	struct context *context; // ends with it, unless null
	int device;
	struct object *prev, *next;
	struct object *owner; // a range's pool, a kernel's module, the graph that a stream or event is captured into
	void *data;           // freed with the object
	union {
		struct { int live; } graphed;
		struct { struct shape shape; size_t element; } array;
		struct { size_t bytes; int references; } block;
		struct { size_t used, lagging, reserved, keep; int busy, destroyed, on_host; } pool;
		struct { size_t steps; int broken, auto_free; } graph;
		struct { struct context *loaded_in; } library;
		struct { int local, shared, traps, parameters; unsigned char widths[64]; } kernel;
	};
};

struct device {
	struct context primary;
	struct object *pool;
	size_t small, large; // bytes that share pages, and whole pages
	size_t graph_live, graph_reserved;
	int graph_running; // one was launched since the last wait for a context
};

extern struct device sim_devices[DEVICES];
extern struct object *sim_objects;
extern __thread int sim_per_thread; // the function being called is a per-thread-stream twin

static inline size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

// cupti.c
int sim_has_fault(const char *name);
void sim_notify_context(int created, struct context *);
void sim_notify_code(int loaded, const struct object *library);

// hold.c
int sim_hold_next_call(void), sim_is_held(int *), sim_let_go(void);
void sim_hold_if_asked(void);

// share.c
void sim_share_usage(void);

// object.c
struct object *sim_new_handle(enum type, struct context *);
struct object *sim_new_range(enum type, struct context *, word base, size_t size);
struct object *sim_find(word address, int types);
struct object *sim_find_within(word address, size_t size, int types);
struct object *sim_find_queried(word handle, int types);
int sim_delete(struct object *);

// context.c
struct context *sim_top(void);
int sim_current(struct context **);

// memory.c, pool.c
size_t sim_used(int device);
int sim_take(word *out, enum type, struct context *, int device, size_t size, struct object **);
void sim_give_back(struct object *);
void sim_pools_idle(int device);

// stream.c, graph.c, kernel.c
int sim_stream(word handle, struct object **);
int sim_break_captures(struct context *, int only_if_strict);
int sim_graph_alloc(word *out, struct object *graph, int device, size_t size);
void sim_notice_closed(void);
int sim_graph_free(struct object *graph, word address);
const char *sim_kernel_name(word function);

// The parameters of a call as CUPTI shows them, and CUPTI's view of the call.
struct callback {
	int site;
	const char *name;
	const void *params;
	int *result;
	const char *symbol;
	struct context *context;
	uint32_t context_id;
	uint64_t *correlation;
	uint32_t correlation_id;
};
void sim_notify_call(unsigned id, const struct callback *);
int sim_is_traced(unsigned id);
const char *sim_function_at(unsigned id);
word sim_cupti_lookup(const char *name);

#pragma GCC visibility pop
