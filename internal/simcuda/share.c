//go:build linux && cgo

// What NVML is to a GPU: other processes can read how much this one holds. See HeldBy.

#include "sim.h"

#include <sys/mman.h>
#include <unistd.h>

static size_t *open_figure(void) {
	static size_t unshared;
	int file = memfd_create("gpumem-simulator", MFD_CLOEXEC);
	if (file < 0 || ftruncate(file, sizeof(size_t))) return &unshared;
	size_t *shared = mmap(NULL, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	return shared == MAP_FAILED ? &unshared : shared;
}

void sim_share_usage(void) {
	static size_t *figure;
	size_t held = 0;
	for (const struct device *d = sim_devices; d < sim_devices + DEVICES; d++)
		held += d->large + d->small + d->graph_reserved;
	if (held && !figure) figure = open_figure();
	if (figure) *figure = held;
}
