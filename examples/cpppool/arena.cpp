//go:build cgo && linux

// A C++ allocator with hooks, as most have. It hands out the blocks of a slab that it is given.

#include <cstdint>
#include <mutex>
#include <vector>

extern "C" void arenaHandedOut(uintptr_t block, int64_t size), arenaTookBack(uintptr_t block); // in Go

namespace {
constexpr int64_t block_size = 4096;
std::mutex lock;
std::vector<uintptr_t> idle;
} // namespace

extern "C" void arena_add_slab(uintptr_t slab, int64_t size) {
	std::lock_guard<std::mutex> held(lock);
	for (; size >= block_size; size -= block_size, slab += block_size) idle.push_back(slab);
}

extern "C" uintptr_t arena_get() {
	std::lock_guard<std::mutex> held(lock);
	if (idle.empty()) return 0;
	uintptr_t block = idle.back();
	idle.pop_back();
	arenaHandedOut(block, block_size);
	return block;
}

extern "C" void arena_put(uintptr_t block) {
	std::lock_guard<std::mutex> held(lock);
	arenaTookBack(block);
	idle.push_back(block);
}
