//go:build linux && cgo

// Stream-ordered allocation, and the frees, which accept each other's pointers.

#include "sim.h"

static struct object *new_pool(int device) {
	struct object *p = sim_new_handle(POOL, NULL);
	p->device = device;
	return p;
}

static struct object *find_pool(word handle) {
	struct object *p = sim_find(handle, POOL);
	return p && !p->pool.destroyed ? p : NULL;
}

static void resize(struct object *p, size_t wanted) {
	if (wanted < p->pool.used) wanted = p->pool.used;
	wanted = round_up(wanted, POOL_STEP);
	if (!p->pool.on_host) sim_devices[p->device].large += wanted - p->pool.reserved;
	p->pool.reserved = wanted;
}

static void shrink(struct object *p, size_t keep) {
	if (keep < p->pool.reserved) resize(p, keep);
}

// Pools are never deleted, so a list through their owner fields stays valid.
static struct object *pools;

static word enlist(struct object *p) {
	p->owner = pools;
	pools = p;
	return p->base;
}

void sim_pools_idle(int device) {
	for (struct object *p = pools; p; p = p->owner)
		if (p->device == device) {
			p->pool.busy = 0;
			shrink(p, p->pool.keep);
		}
}

int sim_pool_default(word *out, unsigned device) {
	if (device >= DEVICES) return INVALID_DEVICE;
	struct device *d = &sim_devices[device];
	if (!d->pool) enlist(d->pool = new_pool(device));
	*out = d->pool->base;
	return OK;
}

int sim_pool_at(word *out, const unsigned *location) {
	static struct object *host;
	if (location[0] == 1) return sim_pool_default(out, location[1]);
	if (!host) enlist(host = new_pool(0));
	host->pool.on_host = 1;
	*out = host->base;
	return OK;
}

int sim_pool_create(word *out, const unsigned *properties) {
	if (!out || properties[3] >= DEVICES) return INVALID_VALUE;
	*out = enlist(new_pool(properties[3]));
	pools->pool.on_host = properties[2] != 1;
	return OK;
}

int sim_pool_destroy(word handle) {
	struct object *p = find_pool(handle);
	if (!p || p == sim_devices[p->device].pool) return INVALID_VALUE;
	p->pool.destroyed = 1;
	shrink(p, p->pool.keep = 0);
	return OK;
}

int sim_pool_get(word handle, int attribute, uint64_t *out) {
	struct object *p = find_pool(handle);
	if (!p) return INVALID_VALUE;
	TRY(sim_break_captures(NULL, 1));
	size_t used = p->pool.used + p->pool.lagging;
	*out = attribute == 4 ? p->pool.keep : attribute == 5 ? p->pool.reserved : attribute == 7 ? used : 0;
	return OK;
}

int sim_pool_set(word handle, int attribute, const uint64_t *value) {
	struct object *p = find_pool(handle);
	if (!p || attribute != 4) return INVALID_VALUE;
	p->pool.keep = *value;
	return OK;
}

// Memory that was freed since the last wait cannot be given back yet.
int sim_pool_trim(word handle, size_t keep) {
	struct object *p = find_pool(handle);
	if (!p) return INVALID_VALUE;
	TRY(sim_break_captures(NULL, 1));
	p->pool.lagging = 0;
	if (!p->pool.busy) shrink(p, keep);
	return OK;
}

int sim_alloc_from_pool(word *out, size_t size, word pool, word stream) {
	struct object *p = find_pool(pool), *s, *o;
	TRY(sim_stream(stream, &s));
	if (!p || !out) return INVALID_VALUE;
	*out = 0;
	if (!size) return OK;
	if (s->owner) return sim_graph_alloc(out, s->owner, p->device, size);
	TRY(sim_take(out, POOLED, NULL, p->device, size, &o));
	o->owner = p;
	p->pool.used += size;
	resize(p, p->pool.reserved);
	return OK;
}

int sim_alloc_async(word *out, size_t size, word stream) {
	struct object *s;
	word pool;
	TRY(sim_stream(stream, &s));
	TRY(sim_pool_default(&pool, s->device));
	return sim_alloc_from_pool(out, size, pool, stream);
}

static int release(word address) {
	struct object *o = sim_find(address, PLAIN | POOLED | GRAPHED);
	if (!o) return address ? INVALID_VALUE : OK;
	if (o->type == GRAPHED) return sim_graph_free(NULL, address);
	if (o->type == POOLED) {
		o->owner->pool.used -= o->size;
		o->owner->pool.busy = 1;
	}
	return sim_delete(o);
}

int sim_free(word address) {
	struct context *c;
	TRY(sim_current(&c));
	struct object *lagging = sim_has_fault("lagging-frees") ? sim_find(address, POOLED) : NULL;
	if (lagging) lagging->owner->pool.lagging += lagging->size;
	return release(address);
}

int sim_free_async(word address, word stream) {
	struct object *s;
	TRY(sim_stream(stream, &s));
	return s->owner ? sim_graph_free(s->owner, address) : release(address);
}
