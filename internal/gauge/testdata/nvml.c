// An NVML for the simulator's devices, which lists what a test tells it to.

#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef uintptr_t word;
struct process { unsigned pid; uint64_t bytes; unsigned instances[2]; };
enum { TRULY = 1, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7 };

static int (*push)(word), (*info)(uint64_t *, uint64_t *), (*pop)(word *);
static word contexts[2];
static struct script { uint64_t pid, figure, others, result; char prefix[8]; } script;
static unsigned drawing; // the PID of a graphics process, or 0

int fake_start(void *pusher, void *informer, void *popper, word first, word second, const struct script *s) {
	push = pusher, info = informer, pop = popper, contexts[0] = first, contexts[1] = second, script = *s;
	drawing = 0;
	return 0;
}

int fake_draw(unsigned pid) {
	drawing = pid;
	return 0;
}

int nvmlInit_v2(void) { return 0; }

int nvmlDeviceGetHandleByUUID(const char *uuid, word *device) {
	for (int i = 0; i < 2; i++) {
		char name[64];
		snprintf(name, sizeof name, "%saxaxaxax-axax-axax-axax-axaxaxaxaxax", script.prefix);
		for (char *c = name; (c = strchr(c, 'x'));) *c = '0' + i;
		if (strcmp(name, uuid) == 0) return *device = contexts[i], 0;
	}
	return NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo(word device, uint64_t memory[3]) {
	int failed = push(device) || info(&memory[1], &memory[0]) || pop(&device);
	memory[2] = memory[0] - memory[1];
	return failed;
}

int nvmlDeviceGetComputeRunningProcesses_v2(word device, unsigned *count, struct process *list) {
	uint64_t memory[3], room = *count;
	if (script.result) return script.result;
	if ((*count = script.others + 1) > room) return TOO_SMALL;
	for (unsigned i = 0; i < script.others; i++) list[i] = (struct process){script.pid + 1 + i, 1 << 30};
	int result = nvmlDeviceGetMemoryInfo(device, memory);
	list[script.others] = (struct process){script.pid, script.figure == TRULY ? memory[2] : script.figure};
	return result;
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(word device, unsigned *count, struct process *list) {
	if (!drawing) return NOT_SUPPORTED;
	*count = 1;
	list[0] = (struct process){drawing, 1 << 30};
	return 0;
}
