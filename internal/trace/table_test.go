package trace_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
	"github.com/gpumem/gpumem/internal/trace"
)

// abiConditions says what hook/cupti_abi.h claims.
func abiConditions() []string {
	conditions := []string{
		"GPUMEM_DRIVER_DOMAIN == (int)CUPTI_CB_DOMAIN_DRIVER_API",
		"GPUMEM_RUNTIME_DOMAIN == (int)CUPTI_CB_DOMAIN_RUNTIME_API",
		"GPUMEM_RESOURCE_DOMAIN == (int)CUPTI_CB_DOMAIN_RESOURCE",
		"GPUMEM_MODULE_LOADED == (int)CUPTI_CBID_RESOURCE_MODULE_LOADED",
		"GPUMEM_MODULE_UNLOADING == (int)CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING",
		"GPUMEM_ENTER == (int)CUPTI_API_ENTER",
		"GPUMEM_OUT_OF_MEMORY == (int)CUDA_ERROR_OUT_OF_MEMORY",
		"GPUMEM_IDS >= (int)CUPTI_DRIVER_TRACE_CBID_SIZE",
		fmt.Sprint("(int)CUPTI_DRIVER_TRACE_CBID_SIZE - 1 <= ", trace.LastKnownID),
		fmt.Sprint("offsetof(cudaDeviceProp, totalGlobalMem) == ", trace.TotalInProperties),
	}
	for ours, theirs := range map[string]string{
		"call, site":        "CallbackData, callbackSite",
		"call, name":        "CallbackData, functionName",
		"call, params":      "CallbackData, functionParams",
		"call, result":      "CallbackData, functionReturnValue",
		"call, symbol":      "CallbackData, symbolName",
		"call, context":     "CallbackData, context",
		"call, context_id":  "CallbackData, contextUid",
		"call, correlation": "CallbackData, correlationData",
		"resource, context": "ResourceData, context",
		"resource, module":  "ResourceData, resourceDescriptor",
		"module, size":      "ModuleResourceData, cubinSize",
		"module, cubin":     "ModuleResourceData, pCubin",
		"state, result":     "StateData, notification.result",
		"state, message":    "StateData, notification.message",
	} {
		conditions = append(conditions, fmt.Sprintf("offsetof(gpumem_cupti_%s) == offsetof(CUpti_%s)", ours, theirs))
	}
	return conditions
}

// rowConditions says what a row claims of a function or its twin.
func rowConditions(row trace.Row, name string) []string {
	const layout = "offsetof(%[1]s_params, %[2]s) == %[3]d && WIDTH(%[1]s_params, %[2]s) == %[4]d"
	conditions := []string{fmt.Sprintf("CUPTI_DRIVER_TRACE_CBID_%s > 0", name)}
	for _, p := range row.Params {
		if name == "cuGraphLaunch_ptsz" && p.Name == "hGraph" {
			p.Name = "hGraphExec" // the one twin that renames a parameter
		}
		conditions = append(conditions, fmt.Sprintf(layout, name, p.Name, p.Offset, p.Width))
	}
	return conditions
}

func TestRowsMatchHeaders(t *testing.T) {
	checked := map[string]bool{}
	for _, headers := range cudatest.AllHeaders(t) {
		structs := headers.Read(t, "generated_cuda_meta.h")
		conditions := abiConditions()
		for _, row := range trace.Rows() {
			for _, name := range []string{row.Name, row.Name + "_ptsz", row.Name + "_ptds"} {
				if strings.Contains(structs, "} "+name+"_params;") {
					checked[row.Name] = true
					conditions = append(conditions, rowConditions(row, name)...)
				}
			}
		}
		headers.Assert(t, conditions, "hook/cupti_abi.h")
	}
	for _, row := range trace.Rows() {
		if !checked[row.Name] {
			t.Errorf("no header describes %s", row.Name)
		}
	}
}

// suspect matches the name of whatever might make, end or move something.
var suspect = regexp.MustCompile(`Alloc|Free|Create|Destroy|Release|Retain|[Rr]egister|Load|Unload|Map|Unmap|` +
	`Reserve|Import|Open|Close|Instantiate|Clone|Memcpy|Launch|Attach|Detach|Reset`)

// excluded says why each such function has no row.
var excluded = map[string]string{
	"takes 32-bit addresses, and no 64-bit program calls it": `^cu64|^cu(Array(3D)?Create|MemAlloc(Host|Pitch)?|` +
		`MemFree|Memcpy([23]D|[ADH]to[ADH]|2DUnaligned)(Async)?)$`,
	"graphics interop: the other API owns the memory, and its headers are not checked": `^cu(D3D|GL|EGL|VDPAU)|` +
		`^cuGraphics|^cuEventCreateFrom(EGL|NVN)Sync$`,
	"host-side state, which takes no device memory": `^cuLink(Create|Destroy)|UserObject|^cuLaunchHostFunc|` +
		`[Rr]egister\w*(Callback|AsyncNotification)$`,

	"binds memory that cuMemCreate made, and is counted there": `^cuMemMapArrayAsync$`,
	"ends with its graph or module, which is counted":          `^cuGraphConditionalHandleCreate$|^cuFuncLoad$`,
	"a view of memory that is counted":                         `^cu(Tex|Surf)Ref(Create|Destroy)$|^cuTensorMap`,

	"only reads":             `GetParams$|FindInClone$|IsLoaded$|GetLoadingMode$|^cuMemGetAllocation`,
	"makes and ends nothing": `^cuCtxAttach$|^cuCtxResetPersistingL2Cache$|^cuStreamAttachMemAsync$`,
	undeclared: `^cu(BinaryFree|MemHostAlloc_v2|Memcpy_v2|MemPeer|MultiKernel|NNSetAllocator|Semaphore|Subgrid|` +
		`Graph\w+WithArguments|StreamCreateForCaptureToCig)`,
}

const undeclared = "has a callback id, but cuda.h does not declare it"

func TestEveryCallbackInHeadersIsHandledOrExcluded(t *testing.T) {
	hasRow := map[string]bool{}
	for _, row := range trace.Rows() {
		hasRow[row.Name] = true
	}
	callback := regexp.MustCompile(`CBID_(cu\w+?)(_ptsz|_ptds)? *=`)
	used := map[string]bool{}
	for _, headers := range cudatest.AllHeaders(t) {
		declarations := headers.Read(t, "cuda.h")
		for _, match := range callback.FindAllStringSubmatch(headers.Read(t, "cupti_driver_cbid.h"), -1) {
			name := match[1]
			if hasRow[name] || !suspect.MatchString(name) {
				continue
			}
			declared := strings.Contains(declarations, "CUDAAPI "+name+"(")
			hasReason := false
			for reason, pattern := range excluded {
				if regexp.MustCompile(pattern).MatchString(name) && (reason != undeclared || !declared) {
					hasReason = true
					used[reason] = true
				}
			}
			if !hasReason {
				t.Errorf("%s has neither a row in table.go nor a reason here", name)
			}
		}
	}
	if len(used) != len(excluded) {
		t.Errorf("only these exclusions are in use: %v", used)
	}
}
