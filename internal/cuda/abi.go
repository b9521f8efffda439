package cuda

// The part of NVIDIA's ABI that gpumem uses. The comment after each constant and
// the tag on each field give its C name; TestABIMatchesHeaders compiles them against the headers.

// Driver results.
const (
	InvalidValue     = 1   // CUDA_ERROR_INVALID_VALUE
	OutOfMemory      = 2   // CUDA_ERROR_OUT_OF_MEMORY
	InvalidContext   = 201 // CUDA_ERROR_INVALID_CONTEXT
	NotFound         = 500 // CUDA_ERROR_NOT_FOUND
	ContextDestroyed = 709 // CUDA_ERROR_CONTEXT_IS_DESTROYED
	NotSupported     = 801 // CUDA_ERROR_NOT_SUPPORTED
	CaptureInvalid   = 901 // CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
	CaptureUnjoined  = 904 // CUDA_ERROR_STREAM_CAPTURE_UNJOINED
	CaptureThread    = 908 // CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD
)

// Streams that need no creating.
const (
	LegacyStream    = 1 // CU_STREAM_LEGACY
	PerThreadStream = 2 // CU_STREAM_PER_THREAD
)

// Selectors and flags.
const (
	CaptureRelaxed    = 2   // CU_STREAM_CAPTURE_MODE_RELAXED
	StreamNonBlocking = 1   // CU_STREAM_NON_BLOCKING
	LimitStack        = 0   // CU_LIMIT_STACK_SIZE
	LimitHeap         = 2   // CU_LIMIT_MALLOC_HEAP_SIZE
	DeviceProcessors  = 16  // CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
	DeviceThreadsEach = 39  // CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR
	PoolKeep          = 4   // CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
	PoolReserved      = 5   // CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
	PoolUsed          = 7   // CU_MEMPOOL_ATTR_USED_MEM_CURRENT
	GraphUsed         = 0   // CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT
	GraphReserved     = 2   // CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT
	GraphAutoFree     = 1   // CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH
	GraphDeviceLaunch = 4   // CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH
	EventExternal     = 1   // CU_EVENT_RECORD_EXTERNAL
	WaitExternal      = 1   // CU_EVENT_WAIT_EXTERNAL
	LaunchEvent       = 7   // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT
	LaunchBegunEvent  = 12  // CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT
	HandleDescriptor  = 1   // CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
	LocationHost      = 2   // CU_MEM_LOCATION_TYPE_HOST
	PointerDevice     = 9   // CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
	KernelShared      = 1   // CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
	KernelLocal       = 3   // CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
	PointerIsManaged  = 8   // CU_POINTER_ATTRIBUTE_IS_MANAGED
	PointerMemoryType = 2   // CU_POINTER_ATTRIBUTE_MEMORY_TYPE
	MemoryHost        = 1   // CU_MEMORYTYPE_HOST
	MemoryDevice      = 2   // CU_MEMORYTYPE_DEVICE
	MemoryArray       = 3   // CU_MEMORYTYPE_ARRAY
	MemoryUnified     = 4   // CU_MEMORYTYPE_UNIFIED
	LocationDevice    = 1   // CU_MEM_LOCATION_TYPE_DEVICE
	AllocationPinned  = 1   // CU_MEM_ALLOCATION_TYPE_PINNED
	OperandPointer    = 1   // CU_MEMCPY_OPERAND_TYPE_POINTER
	OperandArray      = 2   // CU_MEMCPY_OPERAND_TYPE_ARRAY
	ArrayLayered      = 1   // CUDA_ARRAY3D_LAYERED
	ArrayCubemap      = 4   // CUDA_ARRAY3D_CUBEMAP
	ArraySparse       = 64  // CUDA_ARRAY3D_SPARSE
	ArrayDeferred     = 128 // CUDA_ARRAY3D_DEFERRED_MAPPING
	JITErrorLog       = 5   // CU_JIT_ERROR_LOG_BUFFER
	JITErrorLogSize   = 6   // CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES
	LaunchBuffer      = 1   // CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT
	LaunchBufferSize  = 2   // CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT
	ChildGraphMoved   = 1   // CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE
	NodeKernel        = 0   // CU_GRAPH_NODE_TYPE_KERNEL
	NodeCopy          = 1   // CU_GRAPH_NODE_TYPE_MEMCPY
	NodeChild         = 4   // CU_GRAPH_NODE_TYPE_GRAPH
	NodeAlloc         = 10  // CU_GRAPH_NODE_TYPE_MEM_ALLOC
	NodeFree          = 11  // CU_GRAPH_NODE_TYPE_MEM_FREE
	NodeConditional   = 13  // CU_GRAPH_NODE_TYPE_CONDITIONAL
)

// EmbeddedCodeMagic starts the wrapper that nvcc puts around the code it embeds in a program.
const EmbeddedCodeMagic = 0x466243b1 // FATBINC_MAGIC

// Array formats.
const (
	FormatUint8     = 0x01 // CU_AD_FORMAT_UNSIGNED_INT8
	FormatUint16    = 0x02 // CU_AD_FORMAT_UNSIGNED_INT16
	FormatUint32    = 0x03 // CU_AD_FORMAT_UNSIGNED_INT32
	FormatInt16     = 0x09 // CU_AD_FORMAT_SIGNED_INT16
	FormatInt32     = 0x0a // CU_AD_FORMAT_SIGNED_INT32
	FormatHalf      = 0x10 // CU_AD_FORMAT_HALF
	FormatFloat     = 0x20 // CU_AD_FORMAT_FLOAT
	FormatPacked    = 0x50 // CU_AD_FORMAT_UNORM_INT_101010_2
	FormatBC1       = 0x91 // CU_AD_FORMAT_BC1_UNORM
	FormatBC1SRGB   = 0x92 // CU_AD_FORMAT_BC1_UNORM_SRGB
	FormatBC4       = 0x97 // CU_AD_FORMAT_BC4_UNORM
	FormatBC4Signed = 0x98 // CU_AD_FORMAT_BC4_SNORM
	FormatBC7SRGB   = 0x9e // CU_AD_FORMAT_BC7_UNORM_SRGB
	FormatNV12      = 0xb0 // CU_AD_FORMAT_NV12
	FormatNormFirst = 0xc0 // CU_AD_FORMAT_UNORM_INT8X1
	FormatNormLast  = 0xcb // CU_AD_FORMAT_SNORM_INT16X4
)

// Array2D mirrors CUDA_ARRAY_DESCRIPTOR.
type Array2D struct {
	Width    uint64 `c:"Width"`
	Height   uint64 `c:"Height"`
	Format   uint32 `c:"Format"`
	Channels uint32 `c:"NumChannels"`
}

// Array3D mirrors CUDA_ARRAY3D_DESCRIPTOR.
type Array3D struct {
	Width    uint64 `c:"Width"`
	Height   uint64 `c:"Height"`
	Depth    uint64 `c:"Depth"`
	Format   uint32 `c:"Format"`
	Channels uint32 `c:"NumChannels"`
	Flags    uint32 `c:"Flags"`
}

// Placement mirrors CUmemAllocationProp and CUmemPoolProps, which start alike.
type Placement struct {
	Type     uint32
	Handles  uint32
	Location uint32 `c:"location.type"`
	Device   int32  `c:"location.id"`
}

// Copy2D mirrors CUDA_MEMCPY2D.
type Copy2D struct {
	_         [2]uint64
	SrcType   uint32  `c:"srcMemoryType"`
	SrcHost   uintptr `c:"srcHost"`
	SrcDevice uintptr `c:"srcDevice"`
	SrcArray  uintptr `c:"srcArray"`
	SrcPitch  uint64  `c:"srcPitch"`
	_         [2]uint64
	DstType   uint32  `c:"dstMemoryType"`
	DstHost   uintptr `c:"dstHost"`
	DstDevice uintptr `c:"dstDevice"`
	DstArray  uintptr `c:"dstArray"`
	DstPitch  uint64  `c:"dstPitch"`
	Width     uint64  `c:"WidthInBytes"`
	Height    uint64  `c:"Height"`
}

// Copy3D mirrors CUDA_MEMCPY3D and CUDA_MEMCPY3D_PEER.
type Copy3D struct {
	_          [4]uint64
	SrcType    uint32  `c:"srcMemoryType"`
	SrcHost    uintptr `c:"srcHost"`
	SrcDevice  uintptr `c:"srcDevice"`
	SrcArray   uintptr `c:"srcArray"`
	SrcContext uintptr
	SrcPitch   uint64 `c:"srcPitch"`
	SrcHeight  uint64 `c:"srcHeight"`
	_          [4]uint64
	DstType    uint32  `c:"dstMemoryType"`
	DstHost    uintptr `c:"dstHost"`
	DstDevice  uintptr `c:"dstDevice"`
	DstArray   uintptr `c:"dstArray"`
	DstContext uintptr
	DstPitch   uint64 `c:"dstPitch"`
	DstHeight  uint64 `c:"dstHeight"`
	Width      uint64 `c:"WidthInBytes"`
	Height     uint64 `c:"Height"`
	Depth      uint64 `c:"Depth"`
}

// Operand mirrors CUmemcpy3DOperand exactly.
type Operand struct {
	Type   uint32  `c:"type"`
	Handle uintptr `c:"op.ptr.ptr"`
	_      [3]uint64
}

// BatchCopy mirrors CUDA_MEMCPY3D_BATCH_OP exactly.
type BatchCopy struct {
	Src    Operand `c:"src"`
	Dst    Operand `c:"dst"`
	Width  uint64  `c:"extent.width"`
	Height uint64  `c:"extent.height"`
	Depth  uint64  `c:"extent.depth"`
	Order  uint32  `c:"srcAccessOrder"`
}

// LaunchConfig mirrors CUlaunchConfig.
type LaunchConfig struct {
	Grid, Block [3]uint32
	Shared      uint32  `c:"sharedMemBytes"`
	Stream      uintptr `c:"hStream"`
	Attributes  uintptr `c:"attrs"`
	Count       uint32  `c:"numAttrs"`
}

// LaunchAttribute mirrors CUlaunchAttribute exactly.
type LaunchAttribute struct {
	ID    uint32  `c:"id"`
	Event uintptr `c:"value.programmaticEvent.event"`
	Flags int32   `c:"value.programmaticEvent.flags"`
	_     [6]uint64
}

// Location mirrors CUmemLocation.
type Location struct {
	Type   uint32 `c:"type"`
	Device int32  `c:"id"`
}

// DeviceLaunch mirrors CUDA_LAUNCH_PARAMS exactly.
type DeviceLaunch struct {
	Function uintptr `c:"function"`
	_        [6]uint32
	Shared   uint32  `c:"sharedMemBytes"`
	Stream   uintptr `c:"hStream"`
	_        uintptr
}

// KernelNode mirrors CUDA_KERNEL_NODE_PARAMS_v2 and CUDA_KERNEL_NODE_PARAMS_v3.
// The first version ends before Kernel, and never has a zero Function.
type KernelNode struct {
	Function    uintptr `c:"func"`
	Grid, Block [3]uint32
	Shared      uint32 `c:"sharedMemBytes"`
	_           [2]uintptr
	Kernel      uintptr `c:"kern"`
	_           uintptr
}

// AllocNode mirrors CUDA_MEM_ALLOC_NODE_PARAMS_v1 and CUDA_MEM_ALLOC_NODE_PARAMS_v2.
type AllocNode struct {
	Placement Placement
	_         [11]uint64
	Size      uint64  `c:"bytesize"`
	Address   uintptr `c:"dptr"`
}

// CopyNode mirrors CUDA_MEMCPY_NODE_PARAMS.
type CopyNode struct {
	_       uint64
	Context uintptr `c:"copyCtx"`
	Copy    Copy3D  `c:"copyParams"`
}

// ChildNode mirrors CUDA_CHILD_GRAPH_NODE_PARAMS.
type ChildNode struct {
	Graph     uintptr `c:"graph"`
	Ownership uint32  `c:"ownership"`
}

// Node mirrors CUgraphNodeParams exactly.
type Node struct {
	Type uint32 `c:"type"`
	_    [3]uint32
	Body [29]uintptr `c:"reserved1"`
	_    uint64
}

// NodeBodyOffset is where Body starts in a Node.
const NodeBodyOffset = 16 // offsetof(CUgraphNodeParams, kernel)

// Instantiation mirrors CUDA_GRAPH_INSTANTIATE_PARAMS.
type Instantiation struct {
	Flags uint64 `c:"flags"`
	_     [3]uint64
}
