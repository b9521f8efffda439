//go:build linux && cgo

package hook

// #include "hook.h"
import "C"

import (
	"unsafe"

	"github.com/gpumem/gpumem/internal/known"
)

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
	_ = equal[FreesMemory-C.GPUMEM_FREES_MEMORY]
	_ = equal[TellsMemory-C.GPUMEM_TELLS_MEMORY]
	_ = equal[PropertiesID-C.GPUMEM_PROPERTIES_ID]
	_ = equal[Traced-C.GPUMEM_TRACED]
	_ = equal[Untraced-C.GPUMEM_UNTRACED]
	_ = equal[Failing-C.GPUMEM_FAILING]
	_ = equal[calibrating-C.GPUMEM_CALIBRATING]
	_ = equal[Captures-C.GPUMEM_CAPTURES]
	_ = equal[Injections-C.GPUMEM_INJECTIONS]
	_ = equal[SerialLaunches-C.GPUMEM_SERIAL_LAUNCHES]
	_ = equal[Details-C.GPUMEM_DETAILS]
	_ = equal[Lockstep-C.GPUMEM_LOCKSTEP]
	_ = equal[Rooms-C.GPUMEM_ROOMS]
	_ = equal[Properties-C.GPUMEM_PROPERTIES]
	_ = equal[C.GPUMEM_NO_QUESTION]
	_ = equal[PoolDomain-C.GPUMEM_POOL_DOMAIN]
	_ = equal[HandedOut-C.GPUMEM_HANDED_OUT]
	_ = equal[TakenBack-C.GPUMEM_TAKEN_BACK]
	_ = equal[PoolEnded-C.GPUMEM_POOL_ENDED]
	_ = equal[PoolFileSeen-C.GPUMEM_POOL_FILE_SEEN]
	_ = equal[known.HandsOut-C.GPUMEM_HANDS_OUT]
	_ = equal[known.TakesBack-C.GPUMEM_TAKES_BACK]
	_ = equal[known.Reports-C.GPUMEM_REPORTS]
	_ = equal[known.Asks-C.GPUMEM_ASKS]
	_ = equal[known.Ends-C.GPUMEM_ENDS]
}

// And this only if Event has its fields where C has them.
func _(e Event, c C.gpumem_event) {
	var equal [1]struct{}
	_ = equal[unsafe.Offsetof(e.Domain)-unsafe.Offsetof(c.domain)]
	_ = equal[unsafe.Offsetof(e.ID)-unsafe.Offsetof(c.id)]
	_ = equal[unsafe.Offsetof(e.Result)-unsafe.Offsetof(c.result)]
	_ = equal[unsafe.Offsetof(e.question)-unsafe.Offsetof(c.question)]
	_ = equal[unsafe.Offsetof(e.Tick)-unsafe.Offsetof(c.tick)]
	_ = equal[unsafe.Offsetof(e.Context)-unsafe.Offsetof(c.context)]
	_ = equal[unsafe.Offsetof(e.Thread)-unsafe.Offsetof(c.thread)]
	_ = equal[unsafe.Offsetof(e.Stack)-unsafe.Offsetof(c.stack)]
	_ = equal[unsafe.Offsetof(e.Params)-unsafe.Offsetof(c.params)]
	_ = equal[unsafe.Offsetof(e.Symbol)-unsafe.Offsetof(c.symbol)]
	_ = equal[unsafe.Offsetof(e.Injected)-unsafe.Offsetof(c.injected)]
	_ = equal[unsafe.Offsetof(e.Untraced)-unsafe.Offsetof(c.untraced)]
	_ = equal[unsafe.Offsetof(e.Loading)-unsafe.Offsetof(c.loading)]
	_ = equal[unsafe.Offsetof(e.InPoolCall)-unsafe.Offsetof(c.in_pool_call)]
	_ = equal[unsafe.Offsetof(e.Module)-unsafe.Offsetof(c.module)]
	_ = equal[unsafe.Offsetof(e.CodeBytes)-unsafe.Offsetof(c.size)]
	_ = equal[unsafe.Offsetof(e.queued)-unsafe.Offsetof(c.queued)]
}

// And this only if QueuedEvent has.
func _(e QueuedEvent, c C.gpumem_queued) {
	var equal [1]struct{}
	_ = equal[unsafe.Offsetof(e.NativeThread)-unsafe.Offsetof(c.native_thread)]
	_ = equal[unsafe.Offsetof(e.Device)-unsafe.Offsetof(c.device)]
	_ = equal[unsafe.Offsetof(e.Goroutine)-unsafe.Offsetof(c.goroutine)]
	_ = equal[unsafe.Offsetof(e.Endings)-unsafe.Offsetof(c.endings)]
	_ = equal[unsafe.Offsetof(e.Time)-unsafe.Offsetof(c.time)]
}

// And this only if Block has.
func _(b Block, c C.gpumem_block) {
	var equal [1]struct{}
	_ = equal[unsafe.Offsetof(b.File)-unsafe.Offsetof(c.file)]
	_ = equal[unsafe.Offsetof(b.Pool)-unsafe.Offsetof(c.pool)]
	_ = equal[unsafe.Offsetof(b.Address)-unsafe.Offsetof(c.address)]
	_ = equal[unsafe.Offsetof(b.Bytes)-unsafe.Offsetof(c.bytes)]
	_ = equal[unsafe.Offsetof(b.Ticket)-unsafe.Offsetof(c.ticket)]
	_ = equal[unsafe.Offsetof(b.Change)-unsafe.Offsetof(c.change)]
	_ = equal[unsafe.Offsetof(b.Count)-unsafe.Offsetof(c.count)]
	_ = equal[unsafe.Offsetof(b.Counted)-unsafe.Offsetof(c.counted)]
}
