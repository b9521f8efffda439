package check

import (
	"errors"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/render"
)

var errBubble = errors.New("a check cannot run inside a synctest bubble, " +
	"whose clock does not wait for the device or for finalizers; put the check outside synctest.Test")

// Ready returns the device for a check that starts now, or why there can be none.
func Ready() (*Device, error) {
	if goruntime.InBubble() {
		return nil, errBubble
	}
	firstUseDir()
	d, err := OpenDevice()
	if err != nil {
		return nil, err
	}
	gaugeUnasked := d.Fallback != nil && !d.Fallback.Is(doubt.CUPTIOff)
	if gaugeUnasked && env.Strict() {
		return nil, render.NotExact(d.Fallback)
	}
	// Any self-test that has not run does so now, and not in mid-block or under a lock.
	if goruntime.Broken() != nil {
		return d, render.Unavailable(doubtAbout(essential))
	}
	return d, nil
}
