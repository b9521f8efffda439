//go:build linux && cgo

// Which file an address is in. dladdr would wait for a library's constructor, which may be waiting
// for this thread. A file's record is never freed, so that a stack outlives its library.

#define _GNU_SOURCE
#include "callback.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static gpumem_file *files; // those that are loaded, as far as we know

// Tells a library from one that was loaded at its address after it was closed.
static uint64_t fingerprint(const struct dl_phdr_info *info) {
	uint64_t hash = info->dlpi_addr;
#define MIX(start, length) \
	for (size_t k = 0; k < (length); k++) hash = (hash ^ ((const unsigned char *)(start))[k]) * 1099511628211u
	MIX(info->dlpi_name, strlen(info->dlpi_name));
	MIX(info->dlpi_phdr, info->dlpi_phnum * sizeof *info->dlpi_phdr);
	for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++)
		if (p->p_type == PT_NOTE) MIX(info->dlpi_addr + p->p_vaddr, p->p_memsz); // its build id
	return hash;
}

static int describe(struct dl_phdr_info *info, size_t size, void *argument) {
	gpumem_file *f = argument;
	uintptr_t address = f->start;
	int found = 0;
	(void)size;
	f->end = 0;
	uintptr_t start = UINTPTR_MAX;
	for (const ElfW(Phdr) *p = info->dlpi_phdr; p < info->dlpi_phdr + info->dlpi_phnum; p++) {
		uintptr_t low = info->dlpi_addr + p->p_vaddr;
		if (p->p_type != PT_LOAD) continue;
		found |= address - low < p->p_memsz;
		if (low < start) start = low;
		if (low + p->p_memsz > f->end) f->end = low + p->p_memsz;
	}
	if (!found) return 0;
	f->start = start;
	f->base = info->dlpi_addr;
	f->fingerprint = fingerprint(info);
	f->path = strdup(info->dlpi_name); // empty for the program
	return 1;
}

gpumem_file *gpumem_file_at(uintptr_t address) {
	for (gpumem_file *f = files; f; f = f->next)
		if (f->start <= address && address < f->end) return f;
	gpumem_file found = {.start = address, .next = files}, *f;
	if (!dl_iterate_phdr(describe, &found) || !found.path || !(f = malloc(sizeof *f))) return NULL;
	*f = found;
	struct stat status;
	const char *path = *f->path ? f->path : "/proc/self/exe";
	if (stat(path, &status) == 0) f->stamp = status.st_mtim.tv_sec * 1000000000LL + status.st_mtim.tv_nsec;
	return files = f;
}

static int count_unloads(struct dl_phdr_info *info, size_t size, void *count) {
	(void)size;
	*(uint64_t *)count = info->dlpi_subs;
	return 1;
}

uint64_t gpumem_unloads(void) {
	uint64_t count = 0;
	dl_iterate_phdr(count_unloads, &count);
	return count;
}

static int is(struct dl_phdr_info *info, size_t size, void *file) {
	const gpumem_file *f = file;
	(void)size;
	return info->dlpi_addr == f->base && fingerprint(info) == f->fingerprint;
}

int gpumem_forget_unloaded(void) {
	int forgot = 0;
	for (gpumem_file **f = &files; *f;) {
		if (dl_iterate_phdr(is, *f)) {
			f = &(*f)->next;
		} else {
			*f = (*f)->next;
			forgot = 1;
		}
	}
	return forgot;
}
