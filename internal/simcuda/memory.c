//go:build linux && cgo

// Plain, pitched and host memory, and arrays.

#include "sim.h"

#include <sys/mman.h>

#define PAGE (2 * MiB)

// Free memory moves in whole pages, and a fresh context has a part of one to spare.
size_t sim_used(int device) {
	const struct device *d = &sim_devices[device];
	return d->large + d->graph_reserved + round_up(d->small + PAGE / 4, PAGE);
}

static void charge(int device, size_t size, int sign) {
	if (size > PAGE / 2) sim_devices[device].large += sign * round_up(size, PAGE);
	else sim_devices[device].small += sign * round_up(size, 512);
}

// Large ranges are mapped without reserve, so gigabytes cost nothing until they are written.
int sim_take(word *out, enum type type, struct context *c, int device, size_t size, struct object **made) {
	if (!out || !size) return INVALID_VALUE;
	*out = 0;
	if (size > DEVICE_BYTES - sim_used(device)) return OUT_OF_MEMORY;
	const int mapping = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	void *p = size < MiB ? malloc(size) : mmap(NULL, size, PROT_READ | PROT_WRITE, mapping, -1, 0);
	if (!p || p == MAP_FAILED) return OUT_OF_MEMORY;
	struct object *o = sim_new_range(type, c, (word)p, size);
	if (!o) return OUT_OF_MEMORY; // the program freed memory that it left registered
	o->device = device;
	if (type & (PLAIN | ARRAY)) charge(device, size, 1);
	if (made) *made = o;
	*out = o->base;
	return OK;
}

void sim_give_back(struct object *o) {
	if (o->type & (PLAIN | ARRAY)) charge(o->device, o->size, -1);
	if (!(o->type & (ON_DEVICE | PINNED | ARRAY))) return;
	if (o->size < MiB) free((void *)o->base);
	else munmap((void *)o->base, o->size);
}

static int take_here(word *out, enum type type, size_t size, struct object **made) {
	struct context *c;
	TRY(sim_current(&c));
	return sim_take(out, type, c, c->device, size, made);
}

int sim_memory_info(size_t *available, size_t *total) {
	struct context *c;
	TRY(sim_current(&c));
	sim_notice_closed();
	*total = DEVICE_BYTES;
	*available = DEVICE_BYTES - sim_used(c->device);
	return OK;
}

int sim_alloc(word *out, size_t size) { return take_here(out, PLAIN, size, NULL); }
int sim_alloc_host(word *out, size_t size) { return take_here(out, PINNED, size, NULL); }

int sim_ipc_open(word *out, word flags, word c, word d, word e, word f, size_t size) {
	(void)flags, (void)c, (void)d, (void)e, (void)f;
	return sim_alloc(out, size);
}

int sim_alloc_pitch(word *out, size_t *pitch, size_t width, size_t height) {
	*pitch = round_up(width, 512);
	return sim_alloc(out, *pitch * height);
}

int sim_free_host(word address) {
	struct object *o = sim_find(address, PINNED);
	return o ? sim_delete(o) : address ? INVALID_VALUE : OK;
}

int sim_register(word address, size_t size) {
	struct context *c;
	TRY(sim_current(&c));
	if (!address || !size) return INVALID_VALUE;
	return sim_new_range(REGISTERED, c, address, size) ? OK : HOST_MEMORY_ALREADY_REGISTERED;
}

int sim_unregister(word address) {
	struct object *o = sim_find(address, REGISTERED);
	return o ? sim_delete(o) : HOST_MEMORY_NOT_REGISTERED;
}

// Only the memory type and the device are simulated. Ordinary host memory is unknown to the driver.
int sim_pointer_attribute(unsigned *out, int attribute, word address) {
	struct object *o = sim_find_within(address, 1, ON_DEVICE | PINNED | REGISTERED);
	if (!o || (attribute != 2 && attribute != 9) || (o->type == GRAPHED && !o->graphed.live)) return INVALID_VALUE;
	*out = attribute == 9 ? o->device : (o->type & ON_DEVICE) && !(o->type == POOLED && o->owner->pool.on_host) ? 2 : 1;
	return OK;
}

int sim_address_range(word *base, size_t *size, word address) {
	struct context *c;
	TRY(sim_current(&c));
	struct object *o = sim_find_within(address, 1, PLAIN | POOLED | GRAPHED);
	if (!o || (o->type == GRAPHED && !o->graphed.live)) return NOT_FOUND;
	if (o->type == GRAPHED && sim_devices[o->device].graph_running && sim_has_fault("slow-graphs")) return NOT_FOUND;
	if (o->device != c->device && sim_has_fault("separate-devices")) return NOT_FOUND;
	if (base) *base = o->base;
	if (size) *size = o->size;
	return OK;
}

int sim_array_3d(word *out, const struct shape *s) {
	struct object *o;
	size_t channel = s->format == 1 || s->format == 8 ? 1 : s->format == 2 || s->format == 9 || s->format == 16 ? 2 : 4;
	size_t element = channel * s->channels;
	TRY(take_here(out, ARRAY, element * s->width * (s->height ? s->height : 1) * (s->depth ? s->depth : 1), &o));
	o->array.shape = *s;
	o->array.element = element;
	return OK;
}

struct flat_shape {
	size_t width, height;
	unsigned format, channels;
};

int sim_array_2d(word *out, const struct flat_shape *s) {
	return sim_array_3d(out, &(struct shape){s->width, s->height, 0, s->format, s->channels, 0});
}

int sim_array_describe(struct shape *out, word array) {
	struct object *o = sim_find_queried(array, ARRAY);
	if (!o) return INVALID_HANDLE;
	*out = o->array.shape;
	return OK;
}

int sim_array_destroy(word array) { return sim_delete(sim_find(array, ARRAY)); }
