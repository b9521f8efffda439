//go:build linux && cgo

// Modules and launches. PTX is skimmed, never compiled: a kernel has a name,
// parameters and byte arrays of local and shared memory, and faults if it has a trap.

#include "sim.h"

#include <ctype.h>

enum { ERROR_LOG = 5, ERROR_LOG_SIZE = 6, MAX_THREADS = 1024, RECORDS_EVENT = 7 };

int sim_limit_set(int limit, size_t value) __attribute__((visibility("hidden")));
int sim_event_record(word event, word stream, unsigned external) __attribute__((visibility("hidden")));

static const char *find(const char *from, const char *end, const char *text) {
	return from ? memmem(from, end - from, text, strlen(text)) : NULL;
}

static int array_bytes(const char *from, const char *end, const char *space) {
	const char *bracket = find(find(from, end, space), end, "[");
	return bracket ? atoi(bracket + 1) : 0;
}

static void skim_kernel(struct object *module, const char *name, const char *end) {
	struct object *k = sim_new_handle(KERNEL, module->context);
	while (isspace((unsigned char)*name)) name++;
	k->owner = module;
	k->data = strndup(name, strcspn(name, " \t\r\n("));
	k->kernel.local = array_bytes(name, end, ".local .");
	k->kernel.shared = array_bytes(name, end, ".shared .");
	k->kernel.traps = find(name, end, "trap;") != NULL;
	const char *body = find(name, end, "{");
	if (!body) return;
	const int most = sizeof k->kernel.widths;
	for (const char *p = find(name, body, ".param"); p && k->kernel.parameters < most; p = find(p + 1, body, ".param"))
		k->kernel.widths[k->kernel.parameters++] = atoi(p + strcspn(p, "123456789")) / 8;
}

static int load(word *out, const char *ptx, struct context *c, char *log, size_t log_size) {
	if (!out || !ptx) return INVALID_VALUE;
	const char *end = ptx + strlen(ptx);
	int depth = 0;
	for (const char *p = ptx; p < end; p++) depth += (*p == '{') - (*p == '}');
	const char *problem = NULL;
	if (!strstr(ptx, ".version")) problem = "Missing .version directive";
	else if (depth) problem = "Parsing error: unbalanced braces";
	if (problem) {
		if (log) snprintf(log, log_size, "ptxas (simulated) fatal : %s", problem);
		return INVALID_PTX;
	}
	struct object *module = sim_new_handle(MODULE, c);
	for (const char *entry = find(ptx, end, ".entry"), *next; entry; entry = next) {
		next = find(entry + 1, end, ".entry");
		skim_kernel(module, entry + strlen(".entry"), next ? next : end);
	}
	*out = module->base;
	return OK;
}

int sim_module_load(word *out, const char *ptx, unsigned count, const int *options, const word *values) {
	struct context *c;
	word log = 0, log_size = 0;
	TRY(sim_current(&c));
	for (unsigned i = 0; i < count; i++) {
		if (options[i] == ERROR_LOG) log = values[i];
		if (options[i] == ERROR_LOG_SIZE) log_size = values[i];
	}
	return load(out, ptx, c, (char *)log, log_size);
}

int sim_library_load(word *out, const char *ptx) { return load(out, ptx, NULL, NULL, 0); }

int sim_module_unload(word handle) {
	struct object *module = sim_find(handle, MODULE);
	if (!module) return INVALID_HANDLE;
	if (module->library.loaded_in) sim_notify_code(0, module);
	while (module->prev && module->prev->type == KERNEL && module->prev->owner == module) sim_delete(module->prev);
	return sim_delete(module);
}

// A module's kernels were made right after it, so they are its neighbours in the list.
int sim_function_get(word *out, word handle, const char *name) {
	struct object *module = sim_find(handle, MODULE);
	if (!module) return INVALID_HANDLE;
	for (struct object *k = module->prev; k && k->type == KERNEL && k->owner == module; k = k->prev)
		if (strcmp(k->data, name) == 0) {
			*out = k->base;
			return OK;
		}
	return NOT_FOUND;
}

const char *sim_kernel_name(word function) {
	struct object *k = sim_find(function, KERNEL);
	return k ? k->data : NULL;
}

int sim_function_name(const char **out, word function) {
	*out = sim_kernel_name(function);
	return *out ? OK : INVALID_HANDLE;
}

int sim_function_attribute(int *out, int attribute, word function) {
	struct object *k = sim_find_queried(function, KERNEL);
	if (!k) return INVALID_HANDLE;
	*out = attribute == 1 ? k->kernel.shared : attribute == 3 ? k->kernel.local : 0;
	return OK;
}

int sim_function_parameter(word function, size_t index, size_t *offset, size_t *size) {
	struct object *k = sim_find(function, KERNEL);
	if (!k || index >= (size_t)k->kernel.parameters) return INVALID_VALUE;
	*offset = *size = 0;
	for (size_t i = 0; i <= index; i++) {
		size_t width = k->kernel.widths[i] ? k->kernel.widths[i] : 1;
		*offset = round_up(*offset + *size, width);
		*size = width;
	}
	return OK;
}

struct launch {
	unsigned grid[3], block[3], shared;
	word stream;
	const struct { unsigned id; word event; int flags; word rest[6]; } *attributes;
	unsigned count;
};

int sim_launch_ex(const struct launch *l, word function) {
	struct object *k = sim_find(function, KERNEL), *s;
	TRY(sim_stream(l->stream, &s));
	if (!k) return INVALID_HANDLE;
	uint64_t threads = (uint64_t)l->block[0] * l->block[1] * l->block[2];
	if (!l->grid[0] || !l->grid[1] || !l->grid[2] || !threads || threads > MAX_THREADS) return INVALID_VALUE;
	for (unsigned i = 0; i < l->count; i++)
		if (l->attributes[i].id == RECORDS_EVENT) TRY(sim_event_record(l->attributes[i].event, l->stream, 0));
	if (!k->owner->context && !k->owner->library.loaded_in) { // a library's code is loaded at its first launch
		k->owner->library.loaded_in = s->context;
		sim_notify_code(1, k->owner);
	}
	if (s->owner) return OK;
	if ((size_t)k->kernel.local > s->context->stack) TRY(sim_limit_set(0, k->kernel.local));
	if (k->kernel.traps) s->context->faulting = LAUNCH_FAILED;
	return OK;
}

int sim_launch(word function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
		unsigned shared, word stream) {
	return sim_launch_ex(&(struct launch){{gx, gy, gz}, {bx, by, bz}, shared, stream, NULL, 0}, function);
}
