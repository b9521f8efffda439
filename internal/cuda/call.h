#include <stdint.h>

enum { GPUMEM_ARGS = 11, GPUMEM_OUTS = 6 };

// The driver's functions for borrowing a thread.
typedef struct {
	uintptr_t current, push, pop, capture_mode;
} gpumem_switcher;

// Every function that we call takes only integers and pointers, and ignores
// arguments past its last, so one signature serves for all of them.
typedef struct {
	uintptr_t function;
	uintptr_t context; // made current for the call, unless zero
	gpumem_switcher switcher;
	uintptr_t arg[GPUMEM_ARGS]; // each UINTPTR_MAX becomes the address of the next out word
} gpumem_request;

typedef struct {
	uintptr_t result;
	uintptr_t out[GPUMEM_OUTS];
	int late; // gpumem_call_on_helper gave up waiting
} gpumem_reply;

typedef struct {
	void *handle;
	char error[512];
} gpumem_opened;

gpumem_reply gpumem_call(gpumem_request request);
gpumem_reply gpumem_call_on_helper(gpumem_request request);
gpumem_opened gpumem_dlopen(const char *path, int only_if_loaded);
uintptr_t gpumem_dlsym(uintptr_t handle, const char *name);
const char *gpumem_file_of(uintptr_t address);
