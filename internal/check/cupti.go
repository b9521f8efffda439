package check

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/gauge"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/trace"
)

// chooseSource traces if it can. Its error is for a GPUMEM_CUPTI that names no usable library.
func (d *Device) chooseSource() error {
	var err error
	switch path := d.settings.CUPTI; {
	case path == env.Off:
		d.Fallback = doubt.Of(doubt.CUPTIOff)
	case d.Simulated:
		err = d.startTrace("the simulator's", d.Driver.Library)
	case path == "":
		err = d.searchAndTrace()
	default:
		absolute, _ := filepath.Abs(path) // or the loader would search for a bare file name
		err = d.traceWith(absolute)
		if err != nil && cuda.Code(err) != cuda.CUPTITaken {
			return badCUPTI(path, err)
		}
	}
	if cuda.Code(err) == cuda.CUPTITaken {
		d.Fallback = doubt.Of(doubt.CUPTITaken)
	} else if err != nil {
		d.Fallback = &doubt.Doubt{Cause: doubt.CUPTIUnusable, Err: err, Bound: int64(d.driverMajor())}
	}
	if d.Fallback != nil {
		d.Source = gauge.New(d.Driver, d.Ledger, d.Meter, d.Fallback)
	}
	return nil
}

func (d *Device) driverMajor() int { return d.Driver.Version / 1000 }

// searchAndTrace tries each libcupti that it finds. Its error is that of the first which is there, and refuses.
func (d *Device) searchAndTrace() (refusal error) {
	var paths []string
	paths, d.Tried = cuda.SearchCUPTI(d.driverMajor())
	for _, path := range paths {
		err := d.traceWith(path)
		if err == nil || cuda.Code(err) == cuda.CUPTITaken {
			return err
		}
		d.Tried = append(d.Tried, fmt.Sprintf("%s: %v", path, err))
		if refusal == nil && filepath.IsAbs(path) {
			refusal = fmt.Errorf("%s: %w", path, err)
		}
	}
	return cmp.Or(refusal, errors.New("no libcupti was found"))
}

func (d *Device) traceWith(path string) error {
	library, err := cuda.Open(path)
	if err != nil {
		return err
	}
	return d.startTrace(cuda.FileOf(library.Symbol("cuptiSubscribe")), library)
}

func (d *Device) startTrace(path string, library *cuda.Library) error {
	cupti := cuda.CUPTI{Library: library}
	tracer, err := trace.Start(d.Driver, cupti, d.Ledger, d.Meter)
	if err != nil {
		return err
	}
	d.Source = tracer
	d.CUPTI = cupti
	d.CUPTIPath = path
	d.Unreported = tracer.Unreported()
	tracer.EachDevice(func(cuda.Context, int, []uintptr) { d.OlderContext = true })
	if d.OlderContext {
		d.Preloaded = known.Loaded()
	}
	return nil
}

// checkCUPTI refuses a GPUMEM_CUPTI that names no file, even where there is no GPU.
func checkCUPTI(path string) error {
	if path == "" || path == env.Off {
		return nil
	}
	if _, err := os.Stat(path); err != nil {
		return badCUPTI(path, errors.Unwrap(err))
	}
	return nil
}

func badCUPTI(path string, cause error) error {
	const fix = "set it to the path of a libcupti or to off, or leave it unset"
	return fmt.Errorf("GPUMEM_CUPTI=%q is of no use: %w; %s", path, cause, fix)
}
