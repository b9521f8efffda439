//go:build linux && cgo

package hook

// #include "hook.h"
import "C"

// This compiles only if Go's constants equal C's, since any other difference than 0 is an index out of range.
func _() {
	var equal [1]struct{}
	_ = equal[MaxIDs-C.GPUMEM_IDS]
	_ = equal[ShowsStack-C.GPUMEM_SHOWS_STACK]
	_ = equal[Releases-C.GPUMEM_RELEASES]
	_ = equal[Gated-C.GPUMEM_GATED]
	_ = equal[OnlyInCapture-C.GPUMEM_ONLY_IN_CAPTURE]
	_ = equal[Fallible-C.GPUMEM_FALLIBLE]
	_ = equal[Launches-C.GPUMEM_LAUNCHES]
	_ = equal[Loads-C.GPUMEM_LOADS]
	_ = equal[Heartbeat-C.GPUMEM_HEARTBEAT]
	_ = equal[Detail-C.GPUMEM_DETAIL]
	_ = equal[BeginsCapture-C.GPUMEM_BEGINS_CAPTURE]
	_ = equal[EndsHandles-C.GPUMEM_ENDS_HANDLES]
	_ = equal[MovesPools-C.GPUMEM_MOVES_POOLS]
	_ = equal[Traced-C.GPUMEM_TRACED]
	_ = equal[Untraced-C.GPUMEM_UNTRACED]
	_ = equal[Failing-C.GPUMEM_FAILING]
	_ = equal[calibrating-C.GPUMEM_CALIBRATING]
	_ = equal[Captures-C.GPUMEM_CAPTURES]
	_ = equal[Injections-C.GPUMEM_INJECTIONS]
	_ = equal[SerialLaunches-C.GPUMEM_SERIAL_LAUNCHES]
	_ = equal[Details-C.GPUMEM_DETAILS]
	_ = equal[Lockstep-C.GPUMEM_LOCKSTEP]
}
