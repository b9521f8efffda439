//go:build linux && cgo

// The entry points: each packs its arguments as CUPTI shows them, and runs its
// implementation between the two callbacks.

#include "sim.h"

#include <pthread.h>

#define WORDS word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k
enum { MAX_ARGS = 11, FUTURE_ID = 1000 };

#define FUNCTION(name, widths, body) int body(WORDS) __attribute__((visibility("hidden")));
#include "functions.h"

enum {
	NO_FUNCTION,
#define FUNCTION(name, widths, body) id_##name,
#include "functions.h"
	FUNCTIONS
};

static int dispatch(unsigned id, const word *args);

#ifdef SIMCUDA_SHARED
#define ENTRY(name) name
#define LINKAGE
#else
#define ENTRY(name) enter_##name
#define LINKAGE static
#endif

#define FUNCTION(name, widths, body) \
	LINKAGE int ENTRY(name)(WORDS) { return dispatch(id_##name, (word[]){a, b, c, d, e, f, g, h, i, j, k}); }
#include "functions.h"

static const struct function {
	const char *name, *widths;
	int (*entry)(WORDS), (*body)(WORDS);
} functions[FUNCTIONS] = {
#define FUNCTION(name, widths, body) [id_##name] = {#name, widths, ENTRY(name), body},
#include "functions.h"
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
__thread int sim_per_thread;

// Moves arguments between words and the struct in which C would lay them out.
static void marshal(const char *widths, word *args, char *params, int pack) {
	for (size_t at = 0; *widths; widths++, args++) {
		size_t width = *widths - '0';
		at = round_up(at, width);
		if (pack) memcpy(params + at, args, width);
		else memcpy(args, params + at, width);
		at += width;
	}
}

static const char *launched_kernel(const struct function *f, const word *args) {
	if (f->body != sim_launch && f->body != sim_launch_ex) return NULL;
	pthread_mutex_lock(&lock);
	const char *name = sim_kernel_name(args[f->body == sim_launch ? 0 : 1]);
	pthread_mutex_unlock(&lock);
	return name;
}

static int dispatch(unsigned id, const word *given) {
	const struct function *f = &functions[id];
	word params[MAX_ARGS], a[MAX_ARGS] = {0};
	uint64_t correlation = 0;
	if (id == id_cuMemAllocOfTheFuture) id = FUTURE_ID;
	int result = OK, traced = sim_is_traced(id);
	struct callback call = {.name = f->name, .params = params, .result = &result, .correlation = &correlation};

	marshal(f->widths, (word *)given, (char *)params, 1);
	marshal(f->widths, a, (char *)params, 0);
	if (traced) {
		call.symbol = launched_kernel(f, a);
		call.context = sim_top();
		sim_notify_call(id, &call);
		if (!sim_has_fault("no-injection")) marshal(f->widths, a, (char *)params, 0);
	}
	sim_per_thread = strstr(f->name, "_pt") != NULL;
	pthread_mutex_lock(&lock);
	result = f->body(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
	sim_share_usage();
	pthread_mutex_unlock(&lock);
	if (traced) {
		sim_hold_if_asked();
		call.site = 1;
		call.context = sim_top();
		sim_notify_call(id, &call);
	}
	return result;
}

const char *sim_function_at(unsigned id) {
	if (id == FUTURE_ID) return functions[id_cuMemAllocOfTheFuture].name;
	return id < id_cuMemAllocOfTheFuture ? functions[id].name : NULL;
}

static void hold_lock(void) { pthread_mutex_lock(&lock); }
static void drop_lock(void) { pthread_mutex_unlock(&lock); }
static void survive_forks(void) { pthread_atfork(hold_lock, drop_lock, drop_lock); }

static word lookup(const char *name) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, survive_forks);
	for (unsigned id = 1; id < FUNCTIONS; id++)
		if (strcmp(functions[id].name, name) == 0) return (word)functions[id].entry;
	return sim_cupti_lookup(name);
}

#ifdef SIMCUDA_SHARED
word gpumem_simcuda_lookup(const char *name) { return lookup(name); }
#else
word sim_lookup_address(void) { return (word)lookup; }
#endif
