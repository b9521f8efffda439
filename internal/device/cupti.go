package device

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/trace"
)

const oldestCUPTI = 11

// startTracing sets Tracer or Fallback. Its error is for a GPUMEM_CUPTI that names no usable library.
func (d *Device) startTracing() error {
	if d.Simulated {
		d.fallBackUnless(d.trace("the simulator's", d.Driver.Library))
		return nil
	}
	if path := d.settings.cupti; path != "" {
		err := d.traceWith(path)
		if err != nil && cuda.Code(err) != cuda.CUPTITaken {
			return badCUPTI(path, err)
		}
		d.fallBackUnless(err)
		return nil
	}
	var refusal error
	for _, path := range candidates(d.Driver.Version/1000, searchPlaces(), &d.Tried) {
		err := d.traceWith(path)
		if err == nil || cuda.Code(err) == cuda.CUPTITaken {
			d.fallBackUnless(err)
			return nil
		}
		d.Tried = append(d.Tried, fmt.Sprintf("%s: %v", path, err))
		if refusal == nil && filepath.IsAbs(path) {
			refusal = fmt.Errorf("%s: %w", path, err)
		}
	}
	if refusal == nil {
		refusal = errors.New("no libcupti was found")
	}
	d.fallBackUnless(refusal)
	return nil
}

func (d *Device) fallBackUnless(err error) {
	switch {
	case cuda.Code(err) == cuda.CUPTITaken:
		d.Fallback = errors.New("a profiler, a debugger or compute-sanitizer holds CUPTI; run without it")
	case err != nil:
		d.Fallback = fmt.Errorf("CUPTI is not usable (%w); install CUPTI %d and, if it is not found, point GPUMEM_CUPTI at it", err, d.Driver.Version/1000)
	}
}

func (d *Device) traceWith(path string) error {
	if _, err := os.Stat(path); err == nil && path == d.settings.cupti {
		path, _ = filepath.Abs(path) // or the loader would search for a bare file name
	}
	library, err := cuda.Open(path)
	if err != nil {
		return err
	}
	return d.trace(cuda.FileOf(library.Symbol("cuptiSubscribe")), library)
}

func (d *Device) trace(name string, library *cuda.Library) error {
	tracer, err := trace.Start(d.Driver, cuda.CUPTI{Library: library}, d.Ledger)
	if err != nil {
		return err
	}
	tracer.Untraced(func() { d.eachFindable(func(ctx cuda.Context, _ int) { tracer.Adopt(ctx) }) })
	d.Tracer, d.CUPTI = tracer, name
	return nil
}

// searchPlaces returns patterns for the folders in which toolkits, conda and pip put CUPTI.
func searchPlaces() (places []string) {
	toolkits := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH")}
	if nvcc, err := exec.LookPath("nvcc"); err == nil {
		if nvcc, err = filepath.EvalSymlinks(nvcc); err == nil {
			toolkits = append(toolkits, filepath.Dir(filepath.Dir(nvcc)))
		}
	}
	add := func(roots []string, folders ...string) {
		for _, root := range roots {
			for _, folder := range folders {
				if place := filepath.Join(root, folder); root != "" && !slices.Contains(places, place) {
					places = append(places, place)
				}
			}
		}
	}
	conda := os.Getenv("CONDA_PREFIX")
	add(append(toolkits, "/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda"), "targets/*/lib", "extras/CUPTI/lib64", "lib64")
	add([]string{conda}, "lib", "targets/*/lib")
	home, _ := os.UserHomeDir()
	add([]string{os.Getenv("VIRTUAL_ENV"), conda, filepath.Join(home, ".local"), "/usr/local", "/usr"},
		"lib/python3*/*-packages/nvidia/cuda_cupti/lib", "lib/python3*/*-packages/nvidia/cu[0-9]*/lib")
	return places
}

// candidates lists libraries to try: the driver's major version first, and never a newer
// one, which fails on it. A bare name goes to the loader. Empty places are added to tried.
func candidates(driverMajor int, places []string, tried *[]string) (paths []string) {
	found := map[string]bool{}
	for major := driverMajor; major >= oldestCUPTI; major-- {
		name := fmt.Sprintf("libcupti.so.%d", major)
		paths = append(paths, name)
		for _, place := range places {
			matches, _ := filepath.Glob(filepath.Join(place, name+"*"))
			slices.Reverse(matches) // the newest of several toolkits
			for _, match := range matches {
				found[place] = true
				if file, err := filepath.EvalSymlinks(match); err == nil && !slices.Contains(paths, file) {
					paths = append(paths, file)
				}
			}
		}
	}
	for _, place := range places {
		if !found[place] {
			*tried = append(*tried, fmt.Sprintf("%s: no libcupti of version %d to %d", place, oldestCUPTI, driverMajor))
		}
	}
	return paths
}
