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
		err = d.trace("the simulator's", d.Driver.Library)
	case path == "":
		err = d.searchAndTrace()
	default:
		absolute, _ := filepath.Abs(path) // or the loader would search for a bare file name
		if err = d.traceWith(absolute); err != nil && cuda.Code(err) != cuda.CUPTITaken {
			return badCUPTI(path, err)
		}
	}
	if cuda.Code(err) == cuda.CUPTITaken {
		d.Fallback = doubt.Of(doubt.CUPTITaken)
	} else if err != nil {
		d.Fallback = &doubt.Doubt{Cause: doubt.CUPTIUnusable, Err: err, Bound: int64(d.Driver.Version / 1000)}
	}
	if d.Fallback != nil {
		d.Source = gauge.New(d.Driver, d.Ledger, d.Meter, d.Fallback)
	}
	return nil
}

func (d *Device) searchAndTrace() (refusal error) {
	var paths []string
	paths, d.Tried = cuda.SearchCUPTI(d.Driver.Version / 1000)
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
	return d.trace(cuda.FileOf(library.Symbol("cuptiSubscribe")), library)
}

func (d *Device) trace(path string, library *cuda.Library) error {
	cupti := cuda.CUPTI{Library: library}
	tracer, err := trace.Start(d.Driver, cupti, d.Ledger, d.Meter)
	if err == nil {
		d.Source, d.CUPTI, d.CUPTIPath, d.Unreported = tracer, cupti, path, tracer.Unreported()
		if tracer.EachDevice(func(cuda.Context, int, []uintptr) { d.OlderContext = true }); d.OlderContext {
			d.Preloaded = known.Loaded()
		}
	}
	return err
}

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
	return fmt.Errorf("GPUMEM_CUPTI=%q is of no use: %w; set it to the path of a libcupti or to off, or leave it unset", path, cause)
}
