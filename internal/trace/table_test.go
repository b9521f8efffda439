package trace_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/suite/cudatest"
	"github.com/gpumem/gpumem/internal/trace"
)

func TestRowsMatchHeaders(t *testing.T) {
	checked := map[string]bool{}
	for _, headers := range cudatest.AllHeaders(t) {
		structs := headers.Read(t, "generated_cuda_meta.h")
		conditions := []string{
			"GPUMEM_DRIVER_DOMAIN == (int)CUPTI_CB_DOMAIN_DRIVER_API", "GPUMEM_ENTER == (int)CUPTI_API_ENTER",
			fmt.Sprint("(int)CUPTI_DRIVER_TRACE_CBID_SIZE - 1 <= ", trace.LastKnownID), "GPUMEM_OUT_OF_MEMORY == (int)CUDA_ERROR_OUT_OF_MEMORY", "GPUMEM_IDS >= (int)CUPTI_DRIVER_TRACE_CBID_SIZE",
		}
		for ours, theirs := range map[string]string{
			"site": "callbackSite", "name": "functionName", "params": "functionParams", "result": "functionReturnValue",
			"symbol": "symbolName", "context": "context", "context_id": "contextUid", "correlation": "correlationData",
		} {
			conditions = append(conditions, fmt.Sprintf("offsetof(gpumem_cupti_call, %s) == offsetof(CUpti_CallbackData, %s)", ours, theirs))
		}
		conditions = append(conditions, "GPUMEM_RESOURCE_DOMAIN == (int)CUPTI_CB_DOMAIN_RESOURCE", "GPUMEM_MODULE_LOADED == (int)CUPTI_CBID_RESOURCE_MODULE_LOADED")
		for ours, theirs := range map[string]string{
			"resource, context": "ResourceData, context", "resource, module": "ResourceData, resourceDescriptor",
			"module, size": "ModuleResourceData, cubinSize", "module, cubin": "ModuleResourceData, pCubin",
			"state, result": "StateData, notification.result", "state, message": "StateData, notification.message",
		} {
			conditions = append(conditions, fmt.Sprintf("offsetof(gpumem_cupti_%s) == offsetof(CUpti_%s)", ours, theirs))
		}
		for _, row := range trace.Rows() {
			for _, name := range []string{row.Name, row.Name + "_ptsz", row.Name + "_ptds"} {
				if !strings.Contains(structs, "} "+name+"_params;") {
					continue
				}
				checked[row.Name] = true
				conditions = append(conditions, fmt.Sprintf("CUPTI_DRIVER_TRACE_CBID_%s > 0", name))
				for field, offset := range row.Offsets {
					if name == "cuGraphLaunch_ptsz" && field == "hGraph" {
						field = "hGraphExec" // the one twin that renames a parameter
					}
					width := 8
					if field == row.Narrow {
						width = 4
					}
					conditions = append(conditions, fmt.Sprintf("offsetof(%s_params, %s) == %d && WIDTH(%[1]s_params, %[2]s) == %[4]d", name, field, offset, width))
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
var suspect = regexp.MustCompile(`Alloc|Free|Create|Destroy|Release|Retain|[Rr]egister|Load|Unload|Map|Unmap|Reserve|Import|Open|Close|Instantiate|Clone|Memcpy|Launch|Attach|Detach|Reset`)

// excluded says why each such function has no row.
var excluded = map[string]string{
	`^cu64|^cu(Array(3D)?Create|MemAlloc(Host|Pitch)?|MemFree|Memcpy([23]D|[ADH]to[ADH]|2DUnaligned)(Async)?)$`: "takes 32-bit addresses, and no 64-bit program calls it",
	`^cu(D3D|GL|EGL|VDPAU|Graphics)|^cuEventCreateFrom(EGL|NVN)Sync$`:                                           "graphics interop: the other API owns the memory, and its headers are not checked",
	`^cuMemMapArrayAsync$`:                           "binds memory that cuMemCreate made, and is counted there",
	`^cu(Tex|Surf)Ref(Create|Destroy)$|^cuTensorMap`: "a view of memory that is counted",
	`^cuLink(Create|Destroy)|UserObject|^cuLaunchHostFunc|[Rr]egister\w*(Callback|AsyncNotification)$`:                                                 "host-side state, which takes no device memory",
	`^cuGraphConditionalHandleCreate$|^cuFuncLoad$`:                                                                                                    "ends with its graph or module, which is counted",
	`GetParams$|FindInClone$|IsLoaded$|GetLoadingMode$|^cuMemGetAllocation`:                                                                            "a query",
	`^cuCtxAttach$|^cuCtxResetPersistingL2Cache$|^cuStreamAttachMemAsync$`:                                                                             "makes and ends nothing",
	`^cu(BinaryFree|MemHostAlloc_v2|Memcpy_v2|MemPeer|MultiKernel|NNSetAllocator|Semaphore|Subgrid|Graph\w+WithArguments|StreamCreateForCaptureToCig)`: undeclared,
}

const undeclared = "has a callback id, but cuda.h does not declare it"

func TestEveryCallbackInHeadersIsHandledOrExcluded(t *testing.T) {
	used := map[string]bool{}
	for _, headers := range cudatest.AllHeaders(t) {
		declarations := headers.Read(t, "cuda.h")
		for _, match := range regexp.MustCompile(`CBID_(cu\w+?)(_ptsz|_ptds)? *=`).FindAllStringSubmatch(headers.Read(t, "cupti_driver_cbid.h"), -1) {
			name := match[1]
			accounted := !suspect.MatchString(name) || slices.ContainsFunc(trace.Rows(), func(r trace.Row) bool { return r.Name == name })
			for pattern, reason := range excluded {
				if !accounted && regexp.MustCompile(pattern).MatchString(name) {
					accounted, used[pattern] = reason != undeclared || !strings.Contains(declarations, "CUDAAPI "+name+"("), true
				}
			}
			if !accounted {
				t.Errorf("%s has neither a row in table.go nor a reason here", name)
			}
		}
	}
	if len(used) != len(excluded) {
		t.Errorf("only these exclusions are in use: %v", used)
	}
}
