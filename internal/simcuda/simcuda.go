//go:build linux && cgo

package simcuda

// #cgo LDFLAGS: -lpthread
// #include <stdint.h>
// uintptr_t sim_lookup_address(void);
import "C"

// Lookup returns the address of the C function that maps a name to a simulated function.
func Lookup() uintptr { return uintptr(C.sim_lookup_address()) }
