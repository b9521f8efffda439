package measure

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gpumem/gpumem/internal/device"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/reclaim"
	"github.com/gpumem/gpumem/internal/render"
	"github.com/gpumem/gpumem/internal/stack"
	"github.com/gpumem/gpumem/internal/testinfo"
)

// Device returns the device for a check that starts now.
func Device() (*device.Device, error) {
	if now := time.Now(); now == now.Round(0) { //nolint:staticcheck // only a bubble's clock has no monotonic part, which Equal ignores
		return nil, errors.New("a check cannot run inside a synctest bubble, whose clock does not wait for the device or for finalizers; put the check outside synctest.Test")
	}
	render.PackageDir()
	d, err := device.Open()
	if err != nil {
		return nil, err
	}
	if d.Fallback != nil && !d.Fallback.Is(doubt.CUPTIOff) && env.Strict() {
		return nil, render.NotExact(d.Fallback)
	}
	return d, render.Unavailable(runtimeDoubt())
}

var selfTest = sync.OnceValue(func() []string {
	return slices.Concat(reclaim.SelfTest(), stack.SelfTest(), testinfo.SelfTest())
})

// runtimeDoubt is about whatever gpumem assumes of Go and this version does not do.
func runtimeDoubt() *doubt.Doubt {
	if broken := slices.Concat(selfTest(), stack.LateSelfTest()); len(broken) > 0 {
		return &doubt.Doubt{Cause: doubt.RuntimeChanged, Names: broken}
	}
	return nil
}
