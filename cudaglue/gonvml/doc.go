// Package gonvml adapts github.com/NVIDIA/go-nvml for gpumemtest. It needs the build tag nvml.
//
// go-nvml has its own copy of nvml.h, which a toolkit's shadows if that is on -I. Name the
// toolkit's headers with -isystem instead, as in CGO_CFLAGS="-isystem /usr/local/cuda/include".
// go-nvml also needs lazy binding, so do not link with -z now.
package gonvml
