package cuda

// CUPTI's part of the ABI, in the same notation as abi.go. The ids of driver
// callbacks are absent on purpose: the tracer asks CUPTI for them by name.

// CUPTI results.
const (
	CUPTIHardwareBusy       = 26 // CUPTI_ERROR_HARDWARE_BUSY
	CUPTINoPrivilege        = 35 // CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
	CUPTITaken              = 39 // CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
	CUPTINoVirtualPrivilege = 40 // CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES
)

// Callback domains, and the callbacks that are not driver functions.
const (
	DomainDriver     = 1 // CUPTI_CB_DOMAIN_DRIVER_API
	DomainRuntime    = 2 // CUPTI_CB_DOMAIN_RUNTIME_API
	DomainResource   = 3 // CUPTI_CB_DOMAIN_RESOURCE
	DomainState      = 6 // CUPTI_CB_DOMAIN_STATE
	ContextCreated   = 1 // CUPTI_CBID_RESOURCE_CONTEXT_CREATED
	ContextEnding    = 2 // CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING
	ModuleLoaded     = 6 // CUPTI_CBID_RESOURCE_MODULE_LOADED
	ModuleUnloading  = 7 // CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING
	StateFatal       = 1 // CUPTI_CBID_STATE_FATAL_ERROR
	RangeProfiler    = 0 // CUPTI_PROFILER_TYPE_RANGE_PROFILER
	RangePerKernel   = 1 // CUPTI_AutoRange
	ReplayOnlyByUser = 3 // CUPTI_UserReplay
)

// Sized mirrors CUpti_Profiler_Initialize_Params. Every profiler argument starts with it.
type Sized struct {
	Size uint64 `c:"structSize"`
	_    uintptr
}

// ChipName mirrors CUpti_Device_GetChipName_Params.
type ChipName struct {
	Sized
	Device uint64  `c:"deviceIndex"`
	Name   uintptr `c:"pChipName"`
}

// HostOpen mirrors CUpti_Profiler_Host_Initialize_Params.
type HostOpen struct {
	Sized
	Type uint32  `c:"profilerType"`
	Chip uintptr `c:"pChipName"`
	_    uintptr
	Host uintptr `c:"pHostObject"`
}

// HostClose mirrors CUpti_Profiler_Host_Deinitialize_Params.
type HostClose struct {
	Sized
	Host uintptr `c:"pHostObject"`
}

// HostMetrics mirrors CUpti_Profiler_Host_ConfigAddMetrics_Params.
type HostMetrics struct {
	Sized
	Host  uintptr `c:"pHostObject"`
	Names uintptr `c:"ppMetricNames"`
	Count uint64  `c:"numMetrics"`
}

// HostConfigSize mirrors CUpti_Profiler_Host_GetConfigImageSize_Params.
type HostConfigSize struct {
	Sized
	Host   uintptr `c:"pHostObject"`
	Length uint64  `c:"configImageSize"`
}

// HostConfig mirrors CUpti_Profiler_Host_GetConfigImage_Params.
type HostConfig struct {
	Sized
	Host   uintptr `c:"pHostObject"`
	Length uint64  `c:"configImageSize"`
	Config uintptr `c:"pConfigImage"`
}

// HostEvaluate mirrors CUpti_Profiler_Host_EvaluateToGpuValues_Params.
type HostEvaluate struct {
	Sized
	Host   uintptr `c:"pHostObject"`
	Data   uintptr `c:"pCounterDataImage"`
	Length uint64  `c:"counterDataImageSize"`
	Range  uint64  `c:"rangeIndex"`
	Names  uintptr `c:"ppMetricNames"`
	Count  uint64  `c:"numMetrics"`
	Values uintptr `c:"pMetricValues"`
}

// RangeEnable mirrors CUpti_RangeProfiler_Enable_Params.
type RangeEnable struct {
	Sized
	Context  uintptr `c:"ctx"`
	Profiler uintptr `c:"pRangeProfilerObject"`
}

// RangeSwitch mirrors CUpti_RangeProfiler_Start_Params and CUpti_RangeProfiler_Disable_Params.
type RangeSwitch struct {
	Sized
	Profiler uintptr `c:"pRangeProfilerObject"`
}

// RangeDataSize mirrors CUpti_RangeProfiler_GetCounterDataSize_Params.
type RangeDataSize struct {
	Sized
	Profiler uintptr `c:"pRangeProfilerObject"`
	Names    uintptr `c:"pMetricNames"`
	Count    uint64  `c:"numMetrics"`
	Ranges   uint64  `c:"maxNumOfRanges"`
	Nodes    uint32  `c:"maxNumRangeTreeNodes"`
	Length   uint64  `c:"counterDataSize"`
}

// RangeData mirrors CUpti_RangeProfiler_CounterDataImage_Initialize_Params.
type RangeData struct {
	Sized
	Profiler uintptr `c:"pRangeProfilerObject"`
	Length   uint64  `c:"counterDataSize"`
	Data     uintptr `c:"pCounterData"`
}

// RangeConfig mirrors CUpti_RangeProfiler_SetConfig_Params.
type RangeConfig struct {
	Sized
	Profiler     uintptr `c:"pRangeProfilerObject"`
	ConfigLength uint64  `c:"configSize"`
	Config       uintptr `c:"pConfig"`
	DataLength   uint64  `c:"counterDataImageSize"`
	Data         uintptr `c:"pCounterDataImage"`
	Range        uint32  `c:"range"`
	Replay       uint32  `c:"replayMode"`
	Ranges       uint64  `c:"maxRangesPerPass"`
	Levels       uint16  `c:"numNestingLevels"`
	MinLevel     uint16  `c:"minNestingLevel"`
	_            uint64
	Level        uint16 `c:"targetNestingLevel"`
}

// RangeStop mirrors CUpti_RangeProfiler_Stop_Params.
type RangeStop struct {
	Sized
	Profiler uintptr `c:"pRangeProfilerObject"`
	_        [2]uint64
	Complete uint8 `c:"isAllPassSubmitted"`
}

// RangeDecode mirrors CUpti_RangeProfiler_DecodeData_Params.
type RangeDecode struct {
	Sized
	Profiler uintptr `c:"pRangeProfilerObject"`
	Dropped  uint64  `c:"numOfRangeDropped"`
}

// RangeCount mirrors CUpti_RangeProfiler_GetCounterDataInfo_Params.
type RangeCount struct {
	Sized
	Data   uintptr `c:"pCounterDataImage"`
	Length uint64  `c:"counterDataImageSize"`
	Ranges uint64  `c:"numTotalRanges"`
}
