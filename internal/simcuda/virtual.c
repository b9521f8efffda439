//go:build linux && cgo

// Virtual memory: a block lives while it has a handle, a mapping or an exported descriptor.

#include "sim.h"

#include <sys/mman.h>
#include <sys/select.h>
#include <sys/stat.h>

static struct mapping {
	word base;
	size_t size;
	struct object *block;
	struct mapping *next;
} *mappings;

int sim_reserve(word *out, size_t size) { return sim_take(out, RESERVED, NULL, 0, size, NULL); }

int sim_unreserve(word base) { return sim_delete(sim_find(base, RESERVED)) ? INVALID_VALUE : OK; }

int sim_block_create(word *out, size_t size, const unsigned *properties) {
	unsigned device = properties[3];
	if (!out || !size || size % (2 * MiB) || device >= DEVICES) return INVALID_VALUE;
	if (size > DEVICE_BYTES - sim_used(device)) return OUT_OF_MEMORY;
	struct object *b = sim_new_handle(BLOCK, NULL);
	b->device = device;
	b->block.bytes = size;
	b->block.references = 1;
	sim_devices[device].large += size;
	*out = b->base;
	return OK;
}

int sim_block_release(word handle) {
	struct object *b = sim_find(handle, BLOCK);
	if (!b) return INVALID_VALUE;
	if (--b->block.references) return OK;
	sim_devices[b->device].large -= b->block.bytes;
	return sim_delete(b);
}

int sim_block_retain(word *out, word address) {
	for (struct mapping *m = mappings; m; m = m->next)
		if (address - m->base < m->size) {
			m->block->block.references++;
			*out = m->block->base;
			return OK;
		}
	return INVALID_VALUE;
}

int sim_map(word base, size_t size, size_t offset, word handle) {
	struct object *b = sim_find(handle, BLOCK);
	if (!b || offset || !sim_find_within(base, size, RESERVED)) return INVALID_VALUE;
	struct mapping *m = malloc(sizeof *m);
	if (!m) return OUT_OF_MEMORY;
	*m = (struct mapping){base, size, b, mappings};
	mappings = m;
	b->block.references++;
	return OK;
}

int sim_unmap(word base, size_t size) {
	int result = INVALID_VALUE;
	for (struct mapping **link = &mappings, *m; (m = *link);) {
		if (m->base - base >= size) {
			link = &m->next;
			continue;
		}
		*link = m->next;
		result = sim_block_release(m->block->base);
		free(m);
	}
	return result;
}

static struct export {
	int fd;
	ino_t file;
	word block;
	struct export *next;
} *exports;

static ino_t file_of(int fd) {
	struct stat status;
	return fstat(fd, &status) ? 0 : status.st_ino;
}

// Each export is a file of its own, so any descriptor of that file is a duplicate.
static int is_open(struct export *e) {
	if (file_of(e->fd) == e->file) return 1;
	for (e->fd = 0; e->fd < FD_SETSIZE; e->fd++)
		if (file_of(e->fd) == e->file) return 1;
	return 0;
}

void sim_notice_closed(void) {
	for (struct export **link = &exports, *e; (e = *link);) {
		if (is_open(e)) {
			link = &e->next;
			continue;
		}
		*link = e->next;
		sim_block_release(e->block);
		free(e);
	}
}

int sim_block_export(int *fd, word handle) {
	struct object *b = sim_find(handle, BLOCK);
	struct export *e;
	if (!b) return INVALID_VALUE;
	if ((*fd = memfd_create("simcuda", MFD_CLOEXEC)) < 0 || !(e = malloc(sizeof *e))) return OUT_OF_MEMORY;
	*e = (struct export){*fd, file_of(*fd), handle, exports};
	exports = e;
	b->block.references++;
	return OK;
}

int sim_block_import(word *out, int fd) {
	for (struct export *e = exports; e; e = e->next)
		if (e->file == file_of(fd)) {
			sim_find(*out = e->block, BLOCK)->block.references++;
			return OK;
		}
	return INVALID_VALUE;
}
