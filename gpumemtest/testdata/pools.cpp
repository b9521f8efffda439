// Pools with the symbols by which gpumem hooks those of libtorch, XLA and ggml. Define TORCH, XLA or GGML,
// and give the file that library's name. With C10 it is instead the library that libtorch's pool reports to.
// With NEWER, a hooked function has another parameter, as in a version that gpumem does not know.

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef uintptr_t word;

#ifdef NEWER
#define MORE , int = 0
#else
#define MORE
#endif

namespace c10 {
struct Device {
	int8_t type, index;
};
void reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, Device MORE);
} // namespace c10

#ifdef C10
static word reports, last_reserved;

#ifdef NEWER
void c10::reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t, Device, int) {}
#else
void c10::reportMemoryUsageToProfiler(void *, int64_t, size_t, size_t reserved, Device) {
	reports++;
	last_reserved = reserved;
}
#endif

extern "C" int c10_reports(word *count, word *reserved) {
	*count = reports;
	*reserved = last_reserved;
	return 0;
}
#else

enum { SLAB = 8 << 20, ROUNDING = 512, MAX_BLOCKS = 256, THREADS = 4 };

static int (*set_context)(word), (*take_device)(word *, size_t), (*take_pinned)(word *, size_t), (*free_device)(word);
static int (*make_stream)(word *, int), (*end_stream)(word);
static word context;

static int take_host(word *out, size_t bytes) { return !(*out = (word)malloc(bytes)); }

static int greet() {
	word stream;
	return set_context(context) || make_stream(&stream, 0) || end_stream(stream);
}

struct Lock {
	pthread_mutex_t *mutex;
	explicit Lock(pthread_mutex_t *m) : mutex(m) { pthread_mutex_lock(mutex); }
	~Lock() { pthread_mutex_unlock(mutex); }
};

// Arena hands out the first idle block that is large enough, whole, and else a new one.
struct Arena {
	int (*take_slab)(word *, size_t);
	pthread_mutex_t mutex;
	word next, end;
	size_t in_use;
	int count;
	struct Block {
		word address;
		size_t bytes;
		bool idle;
	} blocks[MAX_BLOCKS];

	Block *take(size_t bytes) {
		bytes = (bytes + ROUNDING - 1) / ROUNDING * ROUNDING;
		Block *b = blocks;
		while (b < blocks + count && !(b->idle && b->bytes >= bytes)) b++;
		if (b == blocks + count) {
			if (bytes > end - next) {
				word slab;
				if (bytes > SLAB || set_context(context) || take_slab(&slab, SLAB)) throw "out of memory";
				next = slab;
				end = next + SLAB;
			}
			blocks[count++] = {next, bytes};
			next += bytes;
		}
		b->idle = false;
		in_use += b->bytes;
		return b;
	}

	Block *find(const void *address) {
		Block *b = blocks;
		while (b->address != (word)address) b++;
		return b;
	}

	Block *give(void *address) {
		Block *b = find(address);
		b->idle = true;
		in_use -= b->bytes;
		return b;
	}
};

#ifdef TORCH
namespace c10::cuda::CUDACachingAllocator::Native {
struct DeviceCachingAllocator : Arena {
	void *malloc(size_t bytes, bool reported) {
		Lock lock(&mutex);
		take_slab = take_device;
		Block *b = take(bytes);
		if (reported) reportMemoryUsageToProfiler((void *)b->address, b->bytes, in_use, SLAB, {1, 0});
		return (void *)b->address;
	}
	void free(void *address) {
		Lock lock(&mutex);
		Block *b = give(address);
		reportMemoryUsageToProfiler(address, -(int64_t)b->bytes, in_use, SLAB, {1, 0});
	}
} static device;

struct DataPtr {
	void *data, *rest[3];
};

struct NativeCachingAllocator {
	virtual DataPtr allocate(size_t bytes) { return {device.malloc(bytes, true)}; }
} static native, *allocator = &native;
} // namespace c10::cuda::CUDACachingAllocator::Native

namespace torch = c10::cuda::CUDACachingAllocator::Native;
static void *take(size_t bytes) { return torch::allocator->allocate(bytes).data; }
static void *take_unseen(size_t bytes) { return torch::device.malloc(bytes, false); }
static void give(void *address) { torch::device.free(address); }

// It uses the idle block that is a whole slab, and then frees that slab.
static void *drop_slab(void *) {
	void *whole = take(SLAB);
	give(whole);
	torch::device.find(whole)->idle = false;
	if (set_context(context) || free_device((word)whole)) abort();
	return nullptr;
}

extern "C" int pool_drop_slab_on_thread() {
	pthread_t thread;
	return pthread_create(&thread, nullptr, drop_slab, nullptr) || pthread_join(thread, nullptr);
}

extern "C" int getCurrentCUDABlasHandle(size_t bytes) { return !take(bytes); }
#endif

#ifdef XLA
namespace tsl {
struct AllocationAttributes {};
struct AllocatorStats {
	int64_t num_allocs, bytes_in_use, rest[12];
};

struct BFCAllocator {
	mutable Arena arena = {};
	explicit BFCAllocator(int (*take_slab)(word *, size_t)) { arena.take_slab = take_slab; }
	virtual ~BFCAllocator() {
		if (arena.count && arena.take_slab == take_device && !set_context(context)) free_device(arena.blocks[0].address);
	}
	virtual void *AllocateRaw(size_t alignment, size_t bytes) { return AllocateRaw(alignment, bytes, {}); }
	virtual void *AllocateRaw(size_t, size_t bytes, const AllocationAttributes & MORE) {
		Lock lock(&arena.mutex);
		return (void *)arena.take(bytes)->address;
	}
	virtual void DeallocateRaw(void *address) {
		Lock lock(&arena.mutex);
		if (address) arena.give(address);
	}
	virtual AllocatorStats GetStats() {
		Lock lock(&arena.mutex);
		return {0, (int64_t)arena.in_use};
	}
	virtual size_t AllocatedSize(const void *address) const {
		Lock lock(&arena.mutex);
		return arena.find(address)->bytes;
	}
};
} // namespace tsl

enum { DEVICE, PINNED, HOST, POOLS };
static tsl::BFCAllocator *pools[POOLS];
static int chosen;

static tsl::BFCAllocator *pool() {
	int (*const sources[POOLS])(word *, size_t) = {take_device, take_pinned, take_host};
	static pthread_mutex_t mutex;
	Lock lock(&mutex);
	if (!pools[chosen]) pools[chosen] = new tsl::BFCAllocator(sources[chosen]);
	return pools[chosen];
}

static void *take(size_t bytes) { return pool()->AllocateRaw(1, bytes); }
static void *take_unseen(size_t bytes) { return pool()->tsl::BFCAllocator::AllocateRaw(1, bytes, {}); }
static void give(void *address) { pool()->DeallocateRaw(address); }

extern "C" int pool_choose(int which) {
	chosen = which;
	return 0;
}

extern "C" int pool_end() {
	delete pools[chosen];
	pools[chosen] = nullptr;
	return 0;
}

extern "C" int Autotuner(size_t bytes) {
	give(take(bytes));
	return 0;
}
#endif

#ifdef GGML
struct ggml_cuda_pool_vmm {
	Arena arena = {};
	virtual void *alloc(size_t bytes, size_t *actual MORE) {
		arena.take_slab = take_device;
		Arena::Block *b = arena.take(bytes);
		*actual = b->bytes;
		return (void *)b->address;
	}
	virtual void free(void *address, size_t) { arena.give(address); }
} static scratch, *pool = &scratch;

static size_t actual;
static void *take(size_t bytes) { return pool->alloc(bytes, &actual); }
static void *take_unseen(size_t bytes) { return pool->ggml_cuda_pool_vmm::alloc(bytes, &actual); }
static void give(void *address) { pool->free(address, actual); }

static word cache, compute, output;
static int llama_kv_cache() { return take_device(&cache, 4 << 20); }
static int ggml_gallocr_reserve(size_t bytes) { return take_device(&compute, bytes); }

extern "C" int llama_init() {
	return set_context(context) || llama_kv_cache() || ggml_gallocr_reserve(6 << 20) || take_pinned(&output, 4096);
}

// It takes two blocks of scratch at once, and perhaps a larger compute buffer.
extern "C" int llama_decode(size_t each, size_t larger) {
	if (larger && (set_context(context) || free_device(compute) || ggml_gallocr_reserve(larger))) return 1;
	void *first = take(each);
	give(take(each));
	give(first);
	return 0;
}
#endif

extern "C" {
int pool_start(word setter, word allocator, word pinner, word releaser, word maker, word ender, word ctx) {
	set_context = (int (*)(word))setter;
	take_device = (int (*)(word *, size_t))allocator;
	take_pinned = (int (*)(word *, size_t))pinner;
	free_device = (int (*)(word))releaser;
	make_stream = (int (*)(word *, int))maker;
	end_stream = (int (*)(word))ender;
	context = ctx;
	return 0;
}

// The real ones, too, call the driver before they first need a pool.
int pool_greet() { return greet(); }

int pool_take(void **out, size_t bytes) {
	try {
		*out = take(bytes);
	} catch (const char *) {
		*out = nullptr;
	}
	return 0;
}

int pool_take_unseen(void **out, size_t bytes) { return !(*out = take_unseen(bytes)); }

int pool_give(void *address) {
	give(address);
	return 0;
}

static void *churn(void *leaked_bytes) {
	if (greet()) abort();
	for (int i = 0; i < 500; i++) give(take(1000));
	return leaked_bytes ? take((size_t)leaked_bytes) : nullptr;
}

// Several threads take and give at once, and then each leaks so many bytes.
int pool_churn_on_threads(void *leaked_bytes) {
	pthread_t threads[THREADS];
	for (pthread_t &thread : threads) pthread_create(&thread, nullptr, churn, leaked_bytes);
	for (pthread_t thread : threads) pthread_join(thread, nullptr);
	return 0;
}
}
#endif
