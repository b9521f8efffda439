// An ordinary CUDA C++ library: it links the runtime statically, and knows nothing of gpumem.
// Each function returns 0 if all went well. One that takes tidy leaks unless that is set.

#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime.h>
#include <cufft.h>

#include <thread>
#include <vector>

#define TRY(call) \
	do { \
		if (int failure = (call)) return failure; \
	} while (0)
#define WORK(name) extern "C" int name(int tidy)

namespace model {
template <typename T> __global__ void add(T *sum, const T *other, int n) {
	int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i < n) sum[i] += other[i];
}

__global__ void deep(int *out, int at) {
	volatile int frame[2048];
	for (int i = 0; i < 2048; i++) frame[i] = i;
	*out = frame[at];
}

__global__ void scratch(int tidy) {
	int *volatile block = new int[2];
	if (tidy) delete[] block;
}

__device__ float table[16];
} // namespace model

WORK(plain) {
	void *p;
	TRY(cudaMalloc(&p, 1));
	return tidy ? cudaFree(p) : 0;
}

WORK(pitched) {
	void *p;
	size_t pitch;
	TRY(cudaMallocPitch(&p, &pitch, 100, 10));
	return tidy ? cudaFree(p) : 0;
}

WORK(pinned) {
	void *p;
	TRY(cudaMallocHost(&p, 4096));
	return tidy ? cudaFreeHost(p) : 0;
}

WORK(registered) {
	void *p = aligned_alloc(4096, 8192);
	TRY(cudaHostRegister(p, 8192, 0));
	return tidy ? cudaHostUnregister(p) : 0;
}

WORK(array) {
	cudaArray_t a;
	cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
	TRY(cudaMallocArray(&a, &format, 64, 64));
	return tidy ? cudaFreeArray(a) : 0;
}

WORK(mipmapped) {
	cudaMipmappedArray_t a;
	cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
	TRY(cudaMallocMipmappedArray(&a, &format, make_cudaExtent(16, 16, 0), 2));
	return tidy ? cudaFreeMipmappedArray(a) : 0;
}

WORK(async) {
	void *p;
	TRY(cudaMallocAsync(&p, 1000, 0));
	return tidy ? cudaFreeAsync(p, 0) : 0;
}

WORK(pooled) {
	cudaMemPoolProps properties = {};
	properties.allocType = cudaMemAllocationTypePinned;
	properties.location.type = cudaMemLocationTypeDevice;
	cudaMemPool_t pool;
	void *p;
	TRY(cudaMemPoolCreate(&pool, &properties));
	TRY(cudaMallocFromPoolAsync(&p, 2000, pool, 0));
	if (tidy) TRY(cudaFreeAsync(p, 0));
	return cudaMemPoolDestroy(pool);
}

WORK(mapped) {
	const size_t size = 2 << 20;
	CUmemAllocationProp properties = {};
	properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
	properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
	CUmemGenericAllocationHandle block;
	CUdeviceptr base;
	TRY(cuMemAddressReserve(&base, size, 0, 0, 0));
	TRY(cuMemCreate(&block, size, &properties, 0));
	TRY(cuMemMap(base, size, 0, block, 0));
	TRY(cuMemRelease(block));
	return tidy ? cuMemUnmap(base, size) || cuMemAddressFree(base, size) : 0;
}

WORK(stream) {
	cudaStream_t s;
	TRY(cudaStreamCreate(&s));
	return tidy ? cudaStreamDestroy(s) : 0;
}

WORK(event) {
	cudaEvent_t e;
	TRY(cudaEventCreate(&e));
	return tidy ? cudaEventDestroy(e) : 0;
}

WORK(threaded) {
	void *p;
	int result;
	std::thread([&] { result = cudaMalloc(&p, 300); }).join();
	if (tidy && !result) std::thread([&] { result = cudaFree(p); }).join();
	return result;
}

WORK(early_return) {
	void *first, *second;
	TRY(cudaMalloc(&first, 400));
	if (cudaMalloc(&second, 1ull << 50) != cudaErrorMemoryAllocation) return 1;
	cudaGetLastError();
	return tidy ? cudaFree(first) : 0;
}

static int launch_graph(cudaGraph_t graph, unsigned long long flags, int launches) {
	cudaGraphExec_t exec;
	TRY(cudaGraphInstantiate(&exec, graph, flags));
	while (launches--) TRY(cudaGraphLaunch(exec, 0));
	TRY(cudaDeviceSynchronize());
	return cudaGraphExecDestroy(exec) || cudaGraphDestroy(graph);
}

WORK(graph_captured) {
	static float host[125];
	cudaGraph_t graph;
	float *p;
	TRY(cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeGlobal));
	TRY(cudaMallocAsync(&p, 500, cudaStreamPerThread));
	TRY(cudaMemcpyAsync(p, host, 500, cudaMemcpyHostToDevice, cudaStreamPerThread));
	model::add<<<1, 32, 0, cudaStreamPerThread>>>(p, p, 32);
	if (tidy) TRY(cudaFreeAsync(p, cudaStreamPerThread));
	TRY(cudaStreamEndCapture(cudaStreamPerThread, &graph));
	return launch_graph(graph, 0, tidy ? 3 : 1);
}

WORK(graph_auto_freed) {
	cudaMemAllocNodeParams alloc = {};
	alloc.poolProps.allocType = cudaMemAllocationTypePinned;
	alloc.poolProps.location.type = cudaMemLocationTypeDevice;
	alloc.bytesize = 600;
	cudaGraph_t graph;
	cudaGraphNode_t node;
	TRY(cudaGraphCreate(&graph, 0));
	TRY(cudaGraphAddMemAllocNode(&node, graph, nullptr, 0, &alloc));
	TRY(launch_graph(graph, cudaGraphInstantiateFlagAutoFreeOnLaunch, 3));
	return tidy ? cudaFree(alloc.dptr) : 0;
}

WORK(vectors) {
	std::vector<float> host(1000, 2);
	float *sum, *other;
	TRY(cudaMalloc(&sum, 4000));
	TRY(cudaMalloc(&other, 4000));
	TRY(cudaMemcpy(sum, host.data(), 4000, cudaMemcpyHostToDevice));
	TRY(cudaMemcpy(other, host.data(), 4000, cudaMemcpyDefault));
	model::add<<<4, 256>>>(sum, other, 1000);
	TRY(cudaMemcpy(host.data(), sum, 4000, cudaMemcpyDefault));
	return host[999] != 4 || cudaFree(sum) || (tidy && cudaFree(other));
}

WORK(large_stack) {
	int *p;
	TRY(cudaMalloc(&p, 4));
	model::deep<<<1, 1>>>(p, 5);
	TRY(cudaDeviceSynchronize());
	return tidy ? cudaFree(p) : 0;
}

WORK(blas) {
	const int n = 256;
	const float one = 1;
	cublasHandle_t handle;
	float *p;
	TRY(cublasCreate(&handle));
	TRY(cudaMalloc(&p, 3 * n * n * sizeof *p));
	TRY(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, p, n, p + n * n, n, &one, p + 2 * n * n, n));
	TRY(cudaFree(p));
	return tidy ? cublasDestroy(handle) : 0;
}

WORK(fft) {
	const int n = 1 << 20;
	cufftHandle plan;
	cufftComplex *p;
	TRY(cufftPlan1d(&plan, n, CUFFT_C2C, 1));
	TRY(cudaMalloc(&p, n * sizeof *p));
	TRY(cufftExecC2C(plan, p, p, CUFFT_FORWARD));
	TRY(cudaFree(p));
	return tidy ? cufftDestroy(plan) : 0;
}

WORK(heap) {
	model::scratch<<<1, 1>>>(tidy);
	return cudaDeviceSynchronize();
}

WORK(symbols) {
	float host[16] = {};
	TRY(cudaMemcpyToSymbol(model::table, host, 64));
	return cudaMemcpyFromSymbol(host, model::table, 32, 0, tidy ? cudaMemcpyDefault : cudaMemcpyDeviceToHost);
}

// Running out of memory is no failure here.
WORK(two_buffers) {
	void *first, *second;
	int result = cudaMalloc(&first, 700);
	if (!result) {
		if (!(result = cudaMalloc(&second, 800))) cudaFree(second);
		if (!result || tidy) cudaFree(first);
	}
	cudaGetLastError();
	return result == cudaErrorMemoryAllocation ? 0 : result;
}

// Writes what is free, the total, the total in the device's properties, and what 9 MiB more gets.
extern "C" int card(size_t *figures) {
	cudaDeviceProp properties;
	void *p;
	TRY(cudaGetDeviceProperties(&properties, 0));
	TRY(cudaMemGetInfo(&figures[0], &figures[1]));
	figures[2] = properties.totalGlobalMem;
	figures[3] = cudaMalloc(&p, 9 << 20);
	return figures[3] ? cudaGetLastError() != cudaErrorMemoryAllocation : cudaFree(p);
}
