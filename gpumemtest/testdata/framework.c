// A framework with the function names by which libtorch's allocator is known.
// Built as libc10_cuda.so, it is taken for that.

#include <stddef.h>
#include <stdint.h>

static int (*set_context)(uintptr_t);
static int (*allocate)(uintptr_t *, size_t);
static int (*release)(uintptr_t);
static int (*create_stream)(uintptr_t *, int);
static int (*allocate_pinned)(uintptr_t *, size_t);
static uintptr_t context, slab, workspace, unused;

int framework_start(void *setter, void *allocator, void *releaser, void *creator, void *pinner, uintptr_t ctx) {
	set_context = setter;
	allocate = allocator;
	release = releaser;
	create_stream = creator;
	allocate_pinned = pinner;
	context = ctx;
	return 0;
}

static int DeviceCachingAllocator(void) { return !slab && allocate(&slab, 20 << 20); }
static int getCurrentCUDABlasHandle(void) { return !workspace && allocate(&workspace, 32 << 20); }

static int NativeCachingAllocator(size_t bytes, int tidy) {
	uintptr_t tensor;
	return allocate(&tensor, bytes) || (tidy && release(tensor));
}

int framework_step(int pooled, size_t bytes, int tidy) {
	return set_context(context) || getCurrentCUDABlasHandle() || create_stream(&unused, 0) ||
		(pooled ? DeviceCachingAllocator() : NativeCachingAllocator(bytes, tidy));
}

// As libtorch's does, it keeps a pinned buffer for the count, and allocates its result.
static int nonzero_cuda(int tidy) {
	static uintptr_t count;
	return (!count && allocate_pinned(&count, 8)) || NativeCachingAllocator(1024, tidy);
}

int framework_nonzero(int tidy) { return set_context(context) || nonzero_cuda(tidy); }

// It has the user's code, in another library, make a stream.
int framework_call_back(int (*step)(int, size_t, int)) { return step(0, 1, 1) || !context; }

int framework_load(int (*load)(uintptr_t *, const char *), const char *ptx) {
	return set_context(context) || load(&unused, ptx) || !unused;
}

int framework_pin(uintptr_t *out) { return set_context(context) || allocate_pinned(out, 64); }

int framework_slab(uintptr_t *out) {
	*out = slab;
	return 0;
}
