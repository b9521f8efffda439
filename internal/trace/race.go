//go:build linux && cgo && race

package trace

// Under the race detector a program ends through C's exit, and its runtime holds a lock
// meanwhile. A callback that entered Go from a library's exit handler could crash it.

// #cgo CFLAGS: -DGPUMEM_RACE
import "C"
