//go:build linux && cgo

// CUPTI's callback interface, with one subscriber.

#include "sim.h"

#include <stdatomic.h>

enum { DRIVER = 1, RUNTIME = 2, RESOURCE = 3, STATE = 6, DOMAINS, IDS = 1024 };
enum { PROPERTIES_ID = 440, TOTAL_IN_PROPERTIES = 288 };
enum { BAD_PARAMETER = 1, BAD_CONTEXT = 3, TAKEN = 39 };

typedef void (*subscriber)(void *, int domain, unsigned id, const void *data);
static _Atomic subscriber callback;
static atomic_char enabled[DOMAINS][IDS], silent;

int sim_has_fault(const char *name) {
	static const char *_Atomic fault;
	if (!fault) {
		const char *value = getenv("SIMCUDA_FAULT");
		fault = value ? strdup(value) : "";
	}
	return strcmp(fault, name) == 0;
}

static void notify(int domain, unsigned id, const void *data) {
	subscriber f = callback;
	if (f && enabled[domain][id] && !silent) f(NULL, domain, id, data);
}

int sim_is_traced(unsigned id) { return enabled[DRIVER][id]; }

void sim_notify_call(unsigned id, const struct callback *call) { notify(DRIVER, id, call); }

void sim_notify_context(int created, struct context *context) {
	notify(RESOURCE, created ? 1 : 2, (void *[]){context, NULL, NULL});
}

void sim_notify_code(int loaded, const struct object *library) {
	static const char code[4096];
	struct { uint32_t id; size_t size; const char *code; } module = {library->base >> 3, sizeof code, code};
	notify(RESOURCE, loaded ? 6 : 7, (void *[]){library->library.loaded_in, NULL, &module});
}

static int subscribe(word *handle, subscriber f) {
	if (callback || sim_has_fault("cupti-taken")) return TAKEN;
	silent = sim_has_fault("cupti-silent");
	callback = f;
	*handle = 1;
	return OK;
}

static int unsubscribe(void) {
	callback = NULL;
	for (int domain = 0; domain < DOMAINS; domain++)
		for (int id = 0; id < IDS; id++) enabled[domain][id] = 0;
	return OK;
}

static int enable(unsigned on, word handle, unsigned domain, unsigned id) {
	if (!handle || domain >= DOMAINS || id >= IDS || (domain == DRIVER && !sim_function_at(id))) return BAD_PARAMETER;
	enabled[domain][id] = on != 0;
	return OK;
}

static int callback_name(unsigned domain, unsigned id, const char **name) {
	*name = domain == DRIVER ? sim_function_at(id) : NULL;
	if (domain == RUNTIME && id == PROPERTIES_ID) *name = "cudaGetDeviceProperties_v2_v12000";
	if (*name && sim_has_fault("cupti-old") && (strstr(*name, "Batch") || strstr(*name, "Library"))) *name = NULL;
	if (id == IDS - 1 && sim_has_fault("cupti-new")) *name = "cuMemcpyWithAttributesAsync"; // which this driver lacks
	return *name ? OK : BAD_PARAMETER;
}

static int device_id(const struct context *context, uint32_t *device) {
	if (!context) return BAD_CONTEXT;
	*device = context->device;
	return OK;
}

static int result_name(int result, const char **name) {
	*name = result == TAKEN ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED" : "CUPTI_ERROR_UNKNOWN";
	return OK;
}

// The one function of the CUDA runtime's. Like the real one, it asks the driver for the total only once.
static int get_properties(int (*ask_total)(size_t *, word), char *properties, int device) {
	static size_t totals[DEVICES];
	int result = totals[device] ? OK : ask_total(&totals[device], device);
	memcpy(properties + TOTAL_IN_PROPERTIES, &totals[device], sizeof *totals);
	struct { char *properties; int device; } params = {properties, device};
	notify(RUNTIME, PROPERTIES_ID, &(struct callback){.site = 1, .params = &params, .result = &result});
	return result;
}

static int go_silent(void) {
	silent = 1;
	return OK;
}

static int give_up(void) {
	struct { int result; const char *message; } state = {999, "a simulated fatal error"};
	notify(STATE, 1, &state);
	return go_silent();
}

word sim_cupti_lookup(const char *name) {
	static const struct { const char *name; void *function; } table[] = {
		{"cuptiSubscribe", subscribe},
		{"cuptiUnsubscribe", unsubscribe},
		{"cuptiEnableCallback", enable},
		{"cuptiGetCallbackName", callback_name},
		{"cuptiGetDeviceId", device_id},
		{"cuptiGetResultString", result_name},
		{"simGetDeviceProperties", get_properties},
		{"simCuptiGoSilent", go_silent},
		{"simCuptiGiveUp", give_up},
		{"simHoldNextCall", sim_hold_next_call},
		{"simIsHeld", sim_is_held},
		{"simLetGo", sim_let_go},
	};
	for (size_t i = 0; i < sizeof table / sizeof *table && !sim_has_fault("cupti-missing"); i++)
		if (strcmp(table[i].name, name) == 0) return (word)table[i].function;
	return 0;
}
