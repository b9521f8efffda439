package cuda

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

const oldestCUPTI = 11

// SearchCUPTI lists the libraries to try for a driver's major version, and the places that had none.
func SearchCUPTI(driverMajor int) (paths, empty []string) {
	return cuptiCandidates(driverMajor, searchPlaces())
}

// searchPlaces returns patterns for the folders in which toolkits, conda and pip put CUPTI.
func searchPlaces() (places []string) {
	toolkits := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH")}
	if nvcc := findNVCC(); nvcc != "" {
		toolkits = append(toolkits, filepath.Dir(filepath.Dir(nvcc)))
	}
	toolkits = append(toolkits, "/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda")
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
	add(toolkits, "targets/*/lib", "extras/CUPTI/lib64", "lib64")
	add([]string{conda}, "lib", "targets/*/lib")
	home, _ := os.UserHomeDir()
	add([]string{os.Getenv("VIRTUAL_ENV"), conda, filepath.Join(home, ".local"), "/usr/local", "/usr"},
		"lib/python3*/*-packages/nvidia/cuda_cupti/lib", "lib/python3*/*-packages/nvidia/cu[0-9]*/lib")
	return places
}

// findNVCC returns the real path of the CUDA compiler, or "".
func findNVCC() string {
	link, err := exec.LookPath("nvcc")
	if err != nil {
		return ""
	}
	path, _ := filepath.EvalSymlinks(link) // "" if it fails
	return path
}

// cuptiCandidates lists libraries to try: the driver's major version first, and never a newer
// one, which fails on it. A bare name goes to the loader.
func cuptiCandidates(driverMajor int, places []string) (paths, empty []string) {
	found := map[string]bool{}
	for major := driverMajor; major >= oldestCUPTI; major-- {
		name := fmt.Sprintf("libcupti.so.%d", major)
		paths = append(paths, name)
		if major == 11 { // until 12, the name had the minor version too
			for minor := 8; minor >= 0; minor-- {
				paths = append(paths, fmt.Sprint(name, ".", minor))
			}
		}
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
			empty = append(empty, fmt.Sprintf("%s: no libcupti of version %d to %d", place, oldestCUPTI, driverMajor))
		}
	}
	return paths, empty
}
