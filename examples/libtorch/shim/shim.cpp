// The C face of the few libtorch calls that the example needs. A tensor is a pointer to an at::Tensor.

#include <ATen/ATen.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <cstdint>

static at::Tensor &tensor(void *handle) { return *static_cast<at::Tensor *>(handle); }

extern "C" {
void *shim_filled(int64_t side) { return new at::Tensor(at::full({side, side}, 0.5, at::device(at::kCUDA).dtype(at::kFloat))); }
void *shim_product(void *a, void *b) { return new at::Tensor(tensor(a).mm(tensor(b))); }
void *shim_nonzero(void *a) { return new at::Tensor(tensor(a).nonzero()); }
void shim_scale(void *a, double factor) { tensor(a).mul_(factor); }
double shim_mean(void *a) { return tensor(a).mean().item<double>(); }
void shim_drop(void *a) { delete &tensor(a); }

void *shim_try_filled(int64_t side) {
	try {
		return shim_filled(side);
	} catch (const c10::OutOfMemoryError &) {
		return nullptr;
	}
}

void *shim_pinned(int64_t bytes) { return new at::Tensor(at::empty({bytes}, at::dtype(at::kByte).pinned_memory(true))); }

void shim_empty_caches() {
	c10::cuda::CUDACachingAllocator::emptyCache();
	at::getHostAllocator(at::kCUDA)->empty_cache();
}
}
