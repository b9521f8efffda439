package known

// Libraries has a row for each. Those for ONNX Runtime and RMM are missing, since neither has been run.
var Libraries = []*Library{libtorch, xla, ggml}

// These are parts of mangled names.
const (
	torchClass = "N3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator"
	xlaClass   = "N3tsl12BFCAllocator"
)

var libtorch = &Library{
	Name:      "libtorch",
	Ran:       "libtorch 2.11",
	Allocator: []string{"libc10_cuda"},
	Others: []string{
		"libc10", "libtorch", "libtorch_cpu", "libtorch_cuda", "libtorch_cuda_cu", "libtorch_cuda_cpp",
		"libtorch_cuda_linalg", "libtorch_global_deps", "libtorch_nvshmem", "libtorch_python",
	},
	Pools: []Pool{{
		Table: "_ZTV" + torchClass + "E",
		Hooks: []Hook{
			{Role: Reports, Function: "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"},
			{Role: Asks, Function: "_Z" + torchClass + "8allocateEm", SizeAt: 2, ReturnsObject: true},
			{Role: Asks, Function: "_Z" + torchClass + "9raw_allocEm", SizeAt: 1},
			{Role: Asks, Function: "_Z" + torchClass + "21raw_alloc_with_streamEmP11CUstream_st", SizeAt: 1},
		},
	}},
	HidesPinned: true,
	Switch: "set PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync or PYTORCH_NO_CUDA_MEMORY_CACHING=1 " +
		"before the test binary starts",
	Env: []Variable{
		{Name: "PYTORCH_CUDA_ALLOC_CONF", Off: "backend:cudaMallocAsync"},
		{Name: "PYTORCH_ALLOC_CONF", Off: "backend:cudaMallocAsync"},
		{Name: "PYTORCH_NO_CUDA_MEMORY_CACHING", Off: "1"},
	},
	Slab:   []string{"DeviceCachingAllocator"},
	Direct: []string{"NativeCachingAllocator", "CudaMallocAsync"},
	Keeps: []string{
		"getCurrentCUDABlas", "setWorkspaceForHandle", "getCUDABlasLtWorkspace", "getCudnnHandle",
		"getCurrentCUDASparseHandle", "getCurrentCUDASolverDnHandle",
	},
	Stages: []string{"_local_scalar_dense_cuda", "nonzero_cuda"},
}

var xla = &Library{
	Name: "XLA",
	Ran:  "the XLA plugin of JAX 0.11",
	Allocator: []string{
		"xla_cuda_plugin", "pjrt_c_api_cuda*_plugin", "pjrt_c_api_gpu_plugin", "pjrt?plugin?*cuda*", "pjrt?plugin?*gpu*",
	},
	Pools: []Pool{{
		Table: "_ZTV" + xlaClass + "E",
		Hooks: []Hook{
			{Role: Ends, Function: "_Z" + xlaClass + "D0Ev"},
			{Role: Ends, Function: "_Z" + xlaClass + "D1Ev"},
			{Role: TakesBack, Function: "_Z" + xlaClass + "13DeallocateRawEPv"},
			{Role: HandsOut, Function: "_Z" + xlaClass + "11AllocateRawEmm", SizeAt: 2},
			{Role: HandsOut, Function: "_Z" + xlaClass + "11AllocateRawEmmRKNS_20AllocationAttributesE", SizeAt: 2},
		},
		Statistics: "_Z" + xlaClass + "8GetStatsEv",
		SizeOf:     "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv",
	}},
	Switch:   `create the client with the option "allocator" set to "cuda_async", as GoMLX's xla.NewWithOptions can`,
	Slab:     []string{"BFCAllocator"},
	Direct:   []string{"StreamExecutorMemoryAllocator", "GpuCudaMallocAsyncAllocator"},
	Plain:    []string{"CudaExecutor", "GpuExecutor"},
	Stages:   []string{"BFCAllocator", "HostMemoryPool"},
	Purposes: []Purpose{{Name: "autotuning", Once: true, Functions: []string{"Autotun", "GpuProfiler", "ConfigRunner"}}},
}

var ggml = &Library{
	Name:      "ggml",
	Ran:       "the ggml of llama.cpp b9222",
	Allocator: []string{"libggml-cuda"},
	Others:    []string{"libggml", "libggml-base", "libllama", "libmtmd", "libwhisper"},
	Pools:     []Pool{ggmlPool("18ggml_cuda_pool_vmm"), ggmlPool("18ggml_cuda_pool_leg")},
	Scratch:   true,
	Switch:    "limit the process's memory with MaxFootprint instead",
	Slab:      []string{"ggml_cuda_pool_vmm", "ggml_cuda_pool_leg"},
	Works:     []string{"llama_decode", "llama_encode", "llama_context6decode", "llama_context6encode"},
	Purposes: []Purpose{
		{Name: "weights", Functions: []string{"load_tensors"}},
		{Name: "KV cache", Functions: []string{"llama_kv_cache"}},
		{Name: "compute buffer", Functions: []string{"ggml_gallocr_reserve"}},
		{Name: "output buffer", Functions: []string{"output_reserve"}},
	},
}

func ggmlPool(class string) Pool {
	return Pool{
		Table: "_ZTV" + class,
		Hooks: []Hook{
			{Role: TakesBack, Function: "_ZN" + class + "4freeEPvm"},
			{Role: HandsOut, Function: "_ZN" + class + "5allocEmPm", SizeAt: 1},
		},
	}
}
