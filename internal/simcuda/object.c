//go:build linux && cgo

// The index of live ranges and handles, which turns a bad argument into an error.

#include "sim.h"

#include <search.h>

struct object *sim_objects;
static void *tree;

static int compare(const void *left, const void *right) {
	const struct object *a = left, *b = right;
	return a->base + a->size <= b->base ? -1 : b->base + b->size <= a->base;
}

// A null base makes a handle. Returns null if the range overlaps another.
struct object *sim_new_range(enum type type, struct context *context, word base, size_t size) {
	struct object *o = calloc(1, sizeof *o);
	if (!o) abort();
	o->type = type;
	o->base = base ? base : (word)o;
	o->size = size;
	o->context = context;
	o->device = context ? context->device : 0;
	struct object **slot = tsearch(o, &tree, compare);
	if (!slot || *slot != o) {
		free(o);
		return NULL;
	}
	if ((o->next = sim_objects)) o->next->prev = o;
	return sim_objects = o;
}

struct object *sim_new_handle(enum type type, struct context *context) { return sim_new_range(type, context, 0, 1); }

struct object *sim_find_within(word address, size_t size, int types) {
	struct object key, **slot;
	key.base = address;
	key.size = 1;
	if (!(slot = tfind(&key, &tree, compare))) return NULL;
	return ((*slot)->type & types) && size <= (*slot)->base + (*slot)->size - address ? *slot : NULL;
}

struct object *sim_find(word address, int types) {
	struct object *o = sim_find_within(address, 1, types);
	return o && o->base == address ? o : NULL;
}

struct object *sim_find_queried(word handle, int types) {
	struct object *o = sim_find(handle, types);
	if (!o && sim_has_fault("fatal-handles")) {
		fputs("simcuda: a query about a handle that has ended\n", stderr);
		abort();
	}
	return o;
}

int sim_delete(struct object *o) {
	if (!o) return INVALID_HANDLE;
	sim_give_back(o);
	tdelete(o, &tree, compare);
	*(o->prev ? &o->prev->next : &sim_objects) = o->next;
	if (o->next) o->next->prev = o->prev;
	free(o->data);
	free(o);
	return OK;
}
