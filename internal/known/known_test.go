package known

import (
	"os"
	"testing"
)

const torchAllocator = "libc10_cuda.so"

// untouchedTorch returns libtorch, with none of its variables set until the test's end.
func untouchedTorch(t *testing.T) *Library {
	torch := Of(torchAllocator)
	for _, v := range torch.Env {
		t.Setenv(v.Name, "") // for its cleanup
		if err := os.Unsetenv(v.Name); err != nil {
			t.Fatal(err)
		}
	}
	return torch
}

func TestUsersOwnSettingIsNeverOverridden(t *testing.T) {
	if got := untouchedTorch(t).Setting(); got != "PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync" {
		t.Errorf("with nothing set, the setting is %q", got)
	}
	for _, v := range Of(torchAllocator).Env {
		torch := untouchedTorch(t)
		t.Setenv(v.Name, "")
		if got := torch.Setting(); got != "" {
			t.Errorf("with %s set, the setting is %q", v.Name, got)
		}
	}
	if got := Of("xla_cuda_plugin.so").Setting(); got != "" {
		t.Errorf("XLA has no variable, but the setting %q", got)
	}
}

func TestPoolIsOffOnlyForItsSwitchesValue(t *testing.T) {
	for setting, want := range map[string]bool{
		"PYTORCH_CUDA_ALLOC_CONF=backend:cudaMallocAsync":  true,
		"PYTORCH_ALLOC_CONF=a:1, backend: cudaMallocAsync": true,
		"PYTORCH_NO_CUDA_MEMORY_CACHING=1":                 true,
		"PYTORCH_NO_CUDA_MEMORY_CACHING=0":                 false,
		"PYTORCH_CUDA_ALLOC_CONF=max_split_size_mb:128":    false,
		"PYTORCH_ALLOC_CONF_OLD=backend:cudaMallocAsync":   false,
	} {
		if got := Of(torchAllocator).switchedOff([]string{"HOME=/", setting}); got != want {
			t.Errorf("%s: off is %t", setting, got)
		}
	}
}

func TestUseIsToldFromTheStack(t *testing.T) {
	torch := untouchedTorch(t)
	for name, c := range map[string]struct {
		caller, function string
		async            bool
		device, pinned   Use
	}{
		"the pool":                  {torchAllocator, "DeviceCachingAllocator", false, Slab, PinnedSlab},
		"the pool is bypassed":      {torchAllocator, "NativeCachingAllocator", false, Tensor, PinnedSlab},
		"a stream-ordered call":     {torchAllocator, "", true, Tensor, PinnedSlab},
		"a stripped allocator":      {torchAllocator, "", false, Slab, PinnedSlab},
		"not the allocator":         {"libtorch_cuda.so", "", false, Ordinary, PinnedSlab},
		"a workspace":               {torchAllocator, "getCudnnHandle", false, Kept, Kept},
		"NVIDIA's library":          {"libcublas.so.12", "", false, Kept, Kept},
		"the user's code, called":   {"libmine.so", "", false, Ordinary, Ordinary},
		"the user's, beneath a use": {"libmine.so", "DeviceCachingAllocator", true, Ordinary, Ordinary},
	} {
		device, pinned := torch.Uses(Stack{Caller: c.caller, Functions: []string{"_ZN3c10" + c.function}}, c.async)
		if device != c.device || pinned != c.pinned {
			t.Errorf("%s: the uses are %d and %d, want %d and %d", name, device, pinned, c.device, c.pinned)
		}
	}
	t.Setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")
	if device, _ := torch.Uses(Stack{Caller: torchAllocator}, false); device != Ordinary {
		t.Errorf("a stripped allocator whose pool is off has the use %d", device)
	}
}
