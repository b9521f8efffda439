package trace

import (
	"regexp"

	"github.com/gpumem/gpumem/internal/ledger"
)

// lastKnownID is the newest callback of the headers that the table has been held against.
const lastKnownID = 845

// mayMatter reports whether a function past it is in a family that we trace, and changes something.
func mayMatter(name string) bool {
	const families = `^cu(Mem|Array|Mipmapped|Ipc|Import|External|Multicast|TexObject|SurfObject|` +
		`Ctx|GreenCtx|Stream|Event|Module|Library|Launch|Graph[A-Z])`
	const harmless = `Get|Query|Is[A-Z]|Synchronize`
	return regexp.MustCompile(families).MatchString(name) && !regexp.MustCompile(harmless).MatchString(name)
}

// table lists the driver functions that we trace.
var table = []row{
	// Memory.
	{name: "cuMemAlloc_v2", action: allocate, kind: ledger.Plain, params: params{out: {"dptr", 0}, size: {"bytesize", 8}}},
	{name: "cuMemAllocManaged", action: allocate, kind: ledger.Managed, params: params{out: {"dptr", 0}, size: {"bytesize", 8}}},
	{name: "cuMemAllocPitch_v2", action: allocatePitched, kind: ledger.Plain, params: params{out: {"dptr", 0}, desc: {"pPitch", 8}, other: {"WidthInBytes", 16}, size: {"Height", 24}}},
	{name: "cuMemAllocAsync", action: allocateAsync, kind: ledger.Pooled, params: params{out: {"dptr", 0}, size: {"bytesize", 8}, stream: {"hStream", 16}}},
	{name: "cuMemAllocFromPoolAsync", action: allocateAsync, kind: ledger.Pooled, params: params{out: {"dptr", 0}, size: {"bytesize", 8}, other: {"pool", 16}, stream: {"hStream", 24}}},
	{name: "cuMemFree_v2", action: release, kind: ledger.Plain, params: params{handle: {"dptr", 0}}},
	{name: "cuMemFreeAsync", action: releaseAsync, kind: ledger.Plain, params: params{handle: {"dptr", 0}, stream: {"hStream", 8}}},
	{name: "cuMemAllocHost_v2", action: allocate, kind: ledger.Pinned, params: params{out: {"pp", 0}, size: {"bytesize", 8}}},
	{name: "cuMemHostAlloc", action: allocate, kind: ledger.Pinned, params: params{out: {"pp", 0}, size: {"bytesize", 8}}},
	{name: "cuMemFreeHost", action: release, kind: ledger.Pinned, params: params{handle: {"p", 0}}},
	{name: "cuMemHostRegister", action: register, kind: ledger.Registered, params: params{handle: {"p", 0}, size: {"bytesize", 8}}},
	{name: "cuMemHostRegister_v2", action: register, kind: ledger.Registered, params: params{handle: {"p", 0}, size: {"bytesize", 8}}},
	{name: "cuMemHostUnregister", action: release, kind: ledger.Registered, params: params{handle: {"p", 0}}},
	{name: "cuArrayCreate_v2", action: allocateArray2D, kind: ledger.Array, params: params{out: {"pHandle", 0}, desc: {"pAllocateArray", 8}}},
	{name: "cuArray3DCreate_v2", action: allocateArray3D, kind: ledger.Array, params: params{out: {"pHandle", 0}, desc: {"pAllocateArray", 8}}},
	{name: "cuMipmappedArrayCreate", action: allocateArray3D, kind: ledger.Array, params: params{out: {"pHandle", 0}, desc: {"pMipmappedArrayDesc", 8}, value32: {"numMipmapLevels", 16}}},
	{name: "cuArrayDestroy", action: release, kind: ledger.Array, params: params{handle: {"hArray", 0}}},
	{name: "cuMipmappedArrayDestroy", action: release, kind: ledger.Array, params: params{handle: {"hMipmappedArray", 0}}},
	{name: "cuMemPoolCreate", action: createPool, kind: ledger.Pool, params: params{out: {"pool", 0}, desc: {"poolProps", 8}}},
	{name: "cuMemPoolDestroy", action: release, kind: ledger.Pool, gated: true, params: params{handle: {"pool", 0}}},
	{name: "cuMemGetDefaultMemPool", action: findPool, params: params{out: {"pool_out", 0}, desc: {"location", 8}}},
	{name: "cuMemGetMemPool", action: findPool, params: params{out: {"pool", 0}, desc: {"location", 8}}},
	{name: "cuTexObjectCreate", action: create, kind: ledger.Texture, params: params{out: {"pTexObject", 0}}},
	{name: "cuTexObjectDestroy", action: release, kind: ledger.Texture, params: params{handle: {"texObject", 0}}},
	{name: "cuSurfObjectCreate", action: create, kind: ledger.Surface, params: params{out: {"pSurfObject", 0}}},
	{name: "cuSurfObjectDestroy", action: release, kind: ledger.Surface, params: params{handle: {"surfObject", 0}}},

	// How much memory there is.
	{name: "cuMemGetInfo_v2", action: tellMemory, params: params{out: {"free", 0}, other: {"total", 8}}},
	{name: "cuDeviceTotalMem_v2", action: tellTotal, params: params{out: {"bytes", 0}, value32: {"dev", 8}}},

	// Memory that is shared with another process or API, and that this one keeps alive.
	{name: "cuIpcOpenMemHandle", action: importMemory, params: params{out: {"pdptr", 0}}},
	{name: "cuIpcOpenMemHandle_v2", action: importMemory, params: params{out: {"pdptr", 0}}},
	{name: "cuIpcCloseMemHandle", action: release, kind: ledger.Imported, params: params{handle: {"dptr", 0}}},
	{name: "cuMemPoolImportPointer", action: importMemory, params: params{out: {"ptr_out", 0}}},
	{name: "cuMemPoolImportFromShareableHandle", action: create, kind: ledger.Pool, params: params{out: {"pool_out", 0}}},
	{name: "cuMemPoolExportToShareableHandle", action: export, params: params{desc: {"handle_out", 0}, value32: {"handleType", 16}}},
	{name: "cuMemExportToShareableHandle", action: export, params: params{desc: {"shareableHandle", 0}, handle: {"handle", 8}, value32: {"handleType", 16}}},
	{name: "cuMemImportFromShareableHandle", action: importBlock, params: params{out: {"handle", 0}, other: {"osHandle", 8}, value32: {"shHandleType", 16}}},
	{name: "cuMulticastCreate", action: importBlock, params: params{out: {"mcHandle", 0}}},
	{name: "cuImportExternalMemory", action: create, kind: ledger.External, params: params{out: {"extMem_out", 0}}},
	{name: "cuDestroyExternalMemory", action: release, kind: ledger.External, params: params{handle: {"extMem", 0}}},
	{name: "cuExternalMemoryGetMappedBuffer", action: importMemory, params: params{out: {"devPtr", 0}}},
	{name: "cuExternalMemoryGetMappedMipmappedArray", action: importArray, params: params{out: {"mipmap", 0}}},
	{name: "cuImportExternalSemaphore", action: create, kind: ledger.External, params: params{out: {"extSem_out", 0}}},
	{name: "cuDestroyExternalSemaphore", action: release, kind: ledger.External, params: params{handle: {"extSem", 0}}},

	// Virtual memory.
	{name: "cuMemAddressReserve", action: create, kind: ledger.AddressRange, params: params{out: {"ptr", 0}, size: {"size", 8}}},
	{name: "cuMemAddressFree", action: release, kind: ledger.AddressRange, params: params{handle: {"ptr", 0}}},
	{name: "cuMemCreate", action: createBlock, params: params{out: {"handle", 0}, size: {"size", 8}, desc: {"prop", 16}}},
	{name: "cuMemMap", action: mapBlock, params: params{handle: {"ptr", 0}, size: {"size", 8}, other: {"handle", 24}}},
	{name: "cuMemUnmap", action: unmapBlocks, params: params{handle: {"ptr", 0}, size: {"size", 8}}},
	{name: "cuMemRetainAllocationHandle", action: retainBlock, params: params{out: {"handle", 0}}},
	{name: "cuMemRelease", action: releaseBlock, params: params{handle: {"handle", 0}}},

	// Contexts. CUPTI announces the end of one separately, however it comes about.
	{name: "cuCtxCreate", action: createContext, kind: ledger.Context, params: params{out: {"pctx", 0}}},
	{name: "cuCtxCreate_v2", action: createContext, kind: ledger.Context, params: params{out: {"pctx", 0}}},
	{name: "cuCtxCreate_v3", action: createContext, kind: ledger.Context, params: params{out: {"pctx", 0}}},
	{name: "cuCtxCreate_v4", action: createContext, kind: ledger.Context, params: params{out: {"pctx", 0}}},
	{name: "cuGreenCtxCreate", action: createGreenContext, kind: ledger.Context, params: params{out: {"phCtx", 0}, value32: {"dev", 16}}},
	{name: "cuCtxFromGreenCtx", action: findGreenContext, params: params{out: {"pContext", 0}}},
	{name: "cuCtxDestroy", action: endContext, params: params{handle: {"ctx", 0}}},
	{name: "cuCtxDestroy_v2", action: endContext, params: params{handle: {"ctx", 0}}},
	{name: "cuCtxDetach", action: endContext, params: params{handle: {"ctx", 0}}},
	{name: "cuGreenCtxDestroy", action: endGreenContext, kind: ledger.Context, params: params{handle: {"hCtx", 0}}},
	{name: "cuDevicePrimaryCtxRetain", action: retainPrimary, params: params{out: {"pctx", 0}, value32: {"dev", 8}}},
	{name: "cuDevicePrimaryCtxRelease", action: endContext},
	{name: "cuDevicePrimaryCtxRelease_v2", action: endContext},
	{name: "cuDevicePrimaryCtxReset", action: endContext},
	{name: "cuDevicePrimaryCtxReset_v2", action: endContext},
	{name: "cuCtxSetLimit", action: setLimit, params: params{value32: {"limit", 0}, size: {"value", 8}}},

	// Streams, events and modules.
	{name: "cuStreamCreate", action: create, kind: ledger.Stream, params: params{out: {"phStream", 0}}},
	{name: "cuStreamCreateWithPriority", action: create, kind: ledger.Stream, params: params{out: {"phStream", 0}}},
	{name: "cuGreenCtxStreamCreate", action: createGreenStream, kind: ledger.Stream, params: params{out: {"phStream", 0}, other: {"greenCtx", 8}}},
	{name: "cuStreamDestroy", action: release, kind: ledger.Stream, params: params{handle: {"hStream", 0}}},
	{name: "cuStreamDestroy_v2", action: release, kind: ledger.Stream, params: params{handle: {"hStream", 0}}},
	{name: "cuEventCreate", action: create, kind: ledger.Event, params: params{out: {"phEvent", 0}}},
	{name: "cuIpcOpenEventHandle", action: create, kind: ledger.Event, params: params{out: {"phEvent", 0}}},
	{name: "cuEventDestroy", action: release, kind: ledger.Event, params: params{handle: {"hEvent", 0}}},
	{name: "cuEventDestroy_v2", action: release, kind: ledger.Event, params: params{handle: {"hEvent", 0}}},
	{name: "cuModuleLoad", action: loadModule, kind: ledger.Module, params: params{out: {"module", 0}}},
	{name: "cuModuleLoadData", action: loadModule, kind: ledger.Module, params: params{out: {"module", 0}}},
	{name: "cuModuleLoadDataEx", action: loadModule, kind: ledger.Module, params: params{out: {"module", 0}}},
	{name: "cuModuleLoadFatBinary", action: loadModule, kind: ledger.Module, params: params{out: {"module", 0}}},
	{name: "cuModuleUnload", action: release, kind: ledger.Module, params: params{handle: {"hmod", 0}}},
	{name: "cuLibraryLoadData", action: loadLibrary, kind: ledger.Library, params: params{out: {"library", 0}, desc: {"code", 8}}},
	{name: "cuLibraryLoadFromFile", action: loadLibrary, kind: ledger.Library, params: params{out: {"library", 0}}},
	{name: "cuLibraryUnload", action: release, kind: ledger.Library, params: params{handle: {"library", 0}}},

	// Copies.
	{name: "cuMemcpyHtoD_v2", action: copyFixed, direction: ledger.ToDevice, params: params{size: {"ByteCount", 16}}},
	{name: "cuMemcpyHtoA_v2", action: copyFixed, direction: ledger.ToDevice, params: params{size: {"ByteCount", 24}}},
	{name: "cuMemcpyHtoDAsync_v2", action: copyFixed, direction: ledger.ToDevice, params: params{size: {"ByteCount", 16}, stream: {"hStream", 24}}},
	{name: "cuMemcpyHtoAAsync_v2", action: copyFixed, direction: ledger.ToDevice, params: params{size: {"ByteCount", 24}, stream: {"hStream", 32}}},
	{name: "cuMemcpyDtoH_v2", action: copyFixed, direction: ledger.ToHost, params: params{size: {"ByteCount", 16}}},
	{name: "cuMemcpyAtoH_v2", action: copyFixed, direction: ledger.ToHost, params: params{size: {"ByteCount", 24}}},
	{name: "cuMemcpyDtoHAsync_v2", action: copyFixed, direction: ledger.ToHost, params: params{size: {"ByteCount", 16}, stream: {"hStream", 24}}},
	{name: "cuMemcpyAtoHAsync_v2", action: copyFixed, direction: ledger.ToHost, params: params{size: {"ByteCount", 24}, stream: {"hStream", 32}}},
	{name: "cuMemcpyDtoD_v2", action: copyFixed, direction: ledger.OnDevice, params: params{size: {"ByteCount", 16}}},
	{name: "cuMemcpyDtoA_v2", action: copyFixed, direction: ledger.OnDevice, params: params{size: {"ByteCount", 24}}},
	{name: "cuMemcpyAtoD_v2", action: copyFixed, direction: ledger.OnDevice, params: params{size: {"ByteCount", 24}}},
	{name: "cuMemcpyAtoA_v2", action: copyFixed, direction: ledger.OnDevice, params: params{size: {"ByteCount", 32}}},
	{name: "cuMemcpyPeer", action: copyFixed, direction: ledger.OnDevice, params: params{size: {"ByteCount", 32}}},
	{name: "cuMemcpyDtoDAsync_v2", action: copyFixed, direction: ledger.OnDevice, params: params{size: {"ByteCount", 16}, stream: {"hStream", 24}}},
	{name: "cuMemcpyPeerAsync", action: copyFixed, direction: ledger.OnDevice, params: params{size: {"ByteCount", 32}, stream: {"hStream", 40}}},
	{name: "cuMemcpy", action: copyInferred, params: params{handle: {"dst", 0}, other: {"src", 8}, size: {"ByteCount", 16}}},
	{name: "cuMemcpyAsync", action: copyInferred, params: params{handle: {"dst", 0}, other: {"src", 8}, size: {"ByteCount", 16}, stream: {"hStream", 24}}},
	{name: "cuMemcpyWithAttributesAsync", action: copyInferred, params: params{handle: {"dst", 0}, other: {"src", 8}, size: {"size", 16}, stream: {"hStream", 32}}},
	{name: "cuMemcpy2D_v2", action: copy2D, params: params{desc: {"pCopy", 0}}},
	{name: "cuMemcpy2DUnaligned_v2", action: copy2D, params: params{desc: {"pCopy", 0}}},
	{name: "cuMemcpy2DAsync_v2", action: copy2D, params: params{desc: {"pCopy", 0}, stream: {"hStream", 8}}},
	{name: "cuMemcpy3D_v2", action: copy3D, params: params{desc: {"pCopy", 0}}},
	{name: "cuMemcpy3DPeer", action: copy3D, params: params{desc: {"pCopy", 0}}},
	{name: "cuMemcpy3DAsync_v2", action: copy3D, params: params{desc: {"pCopy", 0}, stream: {"hStream", 8}}},
	{name: "cuMemcpy3DPeerAsync", action: copy3D, params: params{desc: {"pCopy", 0}, stream: {"hStream", 8}}},
	{name: "cuMemcpyBatchAsync", action: copyBatch, params: params{desc: {"dsts", 0}, desc2: {"srcs", 8}, desc3: {"sizes", 16}, size: {"count", 24}, stream: {"hStream", 64}}},
	{name: "cuMemcpyBatchAsync_v2", action: copyBatch, params: params{desc: {"dsts", 0}, desc2: {"srcs", 8}, desc3: {"sizes", 16}, size: {"count", 24}, stream: {"hStream", 56}}},
	{name: "cuMemcpy3DBatchAsync", action: copy3DBatch, params: params{size: {"numOps", 0}, desc: {"opList", 8}, stream: {"hStream", 32}}},
	{name: "cuMemcpy3DBatchAsync_v2", action: copy3DBatch, params: params{size: {"numOps", 0}, desc: {"opList", 8}, stream: {"hStream", 24}}},
	{name: "cuMemcpy3DWithAttributesAsync", action: copy3DBatch, params: params{desc: {"op", 0}, stream: {"hStream", 16}}},

	// Launches.
	{name: "cuLaunchKernel", action: launch, params: params{handle: {"f", 0}, value32: {"sharedMemBytes", 32}, stream: {"hStream", 40}}},
	{name: "cuLaunchCooperativeKernel", action: launch, params: params{handle: {"f", 0}, value32: {"sharedMemBytes", 32}, stream: {"hStream", 40}}},
	{name: "cuLaunch", action: launch, params: params{handle: {"f", 0}}},
	{name: "cuLaunchGrid", action: launch, params: params{handle: {"f", 0}}},
	{name: "cuLaunchGridAsync", action: launch, params: params{handle: {"f", 0}, stream: {"hStream", 16}}},
	{name: "cuLaunchKernelEx", action: launchConfigured, params: params{desc: {"config", 0}, handle: {"f", 8}}},
	{name: "cuLaunchCooperativeKernelMultiDevice", action: launchOnDevices, params: params{desc: {"launchParamsList", 0}, value32: {"numDevices", 8}}},
	{name: "cuGraphLaunch", action: launchGraph, params: params{handle: {"hGraph", 0}, stream: {"hStream", 8}}},

	// Capture.
	{name: "cuStreamBeginCapture", action: beginCapture, params: params{stream: {"hStream", 0}}},
	{name: "cuStreamBeginCapture_v2", action: beginCapture, params: params{stream: {"hStream", 0}}},
	{name: "cuStreamBeginCaptureToGraph", action: beginCapture, params: params{stream: {"hStream", 0}, handle: {"hGraph", 8}}},
	{name: "cuStreamEndCapture", action: endCapture, kind: ledger.Graph, params: params{stream: {"hStream", 0}, out: {"phGraph", 8}}},
	{name: "cuEventRecord", action: recordEvent, params: params{handle: {"hEvent", 0}, stream: {"hStream", 8}}},
	{name: "cuEventRecordWithFlags", action: recordEvent, params: params{handle: {"hEvent", 0}, stream: {"hStream", 8}, value32: {"flags", 16}}},
	{name: "cuStreamWaitEvent", action: waitEvent, params: params{stream: {"hStream", 0}, handle: {"hEvent", 8}, value32: {"Flags", 16}}},

	// Graphs.
	{name: "cuGraphCreate", action: createGraph, kind: ledger.Graph, params: params{out: {"phGraph", 0}}},
	{name: "cuGraphClone", action: createGraph, kind: ledger.Graph, params: params{out: {"phGraphClone", 0}, other: {"originalGraph", 8}}},
	{name: "cuGraphDestroy", action: release, kind: ledger.Graph, params: params{handle: {"hGraph", 0}}},
	{name: "cuGraphAddMemAllocNode", action: addAllocNode, params: params{handle: {"hGraph", 8}, desc: {"nodeParams", 32}}},
	{name: "cuGraphAddMemFreeNode", action: addFreeNode, params: params{handle: {"hGraph", 8}, other: {"dptr", 32}}},
	{name: "cuGraphAddMemcpyNode", action: addCopyNode, params: params{handle: {"hGraph", 8}, desc: {"copyParams", 32}}},
	{name: "cuGraphAddKernelNode", action: addKernelNode, params: params{handle: {"hGraph", 8}, desc: {"nodeParams", 32}}},
	{name: "cuGraphAddKernelNode_v2", action: addKernelNode, params: params{handle: {"hGraph", 8}, desc: {"nodeParams", 32}}},
	{name: "cuGraphAddChildGraphNode", action: addChildNode, params: params{handle: {"hGraph", 8}, other: {"childGraph", 32}}},
	{name: "cuGraphAddNode", action: addNode, params: params{handle: {"hGraph", 8}, desc: {"nodeParams", 32}}},
	{name: "cuGraphAddNode_v2", action: addNode, params: params{handle: {"hGraph", 8}, desc: {"nodeParams", 40}}},
	{name: "cuGraphMemcpyNodeSetParams", action: editNode},
	{name: "cuGraphNodeSetParams", action: editNode},
	{name: "cuGraphDestroyNode", action: editNode},
	{name: "cuGraphInstantiate", action: instantiate, kind: ledger.GraphExec, params: params{out: {"phGraphExec", 0}, other: {"hGraph", 8}}},
	{name: "cuGraphInstantiate_v2", action: instantiate, kind: ledger.GraphExec, params: params{out: {"phGraphExec", 0}, other: {"hGraph", 8}}},
	{name: "cuGraphInstantiateWithFlags", action: instantiate, kind: ledger.GraphExec, params: params{out: {"phGraphExec", 0}, other: {"hGraph", 8}, size: {"flags", 16}}},
	{name: "cuGraphInstantiateWithParams", action: instantiate, kind: ledger.GraphExec, params: params{out: {"phGraphExec", 0}, other: {"hGraph", 8}, desc: {"instantiateParams", 16}}},
	{name: "cuGraphExecDestroy", action: release, kind: ledger.GraphExec, params: params{handle: {"hGraphExec", 0}}},
	{name: "cuGraphExecUpdate", action: updateExec, params: params{handle: {"hGraphExec", 0}, other: {"hGraph", 8}}},
	{name: "cuGraphExecUpdate_v2", action: updateExec, params: params{handle: {"hGraphExec", 0}, other: {"hGraph", 8}}},
	{name: "cuGraphExecMemcpyNodeSetParams", action: editExec, params: params{handle: {"hGraphExec", 0}}},
	{name: "cuGraphExecChildGraphNodeSetParams", action: editExec, params: params{handle: {"hGraphExec", 0}}},
	{name: "cuGraphExecNodeSetParams", action: editExec, params: params{handle: {"hGraphExec", 0}}},
	{name: "cuGraphNodeSetEnabled", action: editExec, params: params{handle: {"hGraphExec", 0}}},

	// The call by which we prove that callbacks arrive.
	{name: "cuDriverGetVersion", action: heartbeat},
}

// The CUDA runtime asks the driver for a device's total once, and gives that figure out for the rest of the process.
// So that it follows Headroom, both ways, we trace one function of the runtime's.
var properties = row{
	name: "cudaGetDeviceProperties", api: "cudaGetDeviceProperties", action: tellProperties,
	params: params{out: {"prop", 0}, value32: {"device", 8}},
}

// totalInProperties is the offset of totalGlobalMem in a cudaDeviceProp.
const totalInProperties = 288
