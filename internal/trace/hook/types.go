package hook

import (
	"sync/atomic"
	"unsafe"
)

// The constants here are those of hook.h. They are written out for builds without C, and agree.go compares them.

// MaxIDs is more than the highest id that CUPTI gives to a driver function.
const MaxIDs = 2048

// PropertiesID stands for the one function of the CUDA runtime's that is traced, as if it were the driver's.
const PropertiesID = MaxIDs - 1

// Flags say what the callback does for a driver function, besides reporting its return.
type Flags uint16

// The flags.
const (
	ShowsStack    Flags = 1 << iota // reports show its C stack
	Releases                        // its tick is that of its entry
	Gated                           // it waits at the gate
	OnlyInCapture                   // it is reported only while Captures is on
	Fallible                        // it can be made to fail
	Launches                        // it takes the launch lock while SerialLaunches is on
	Loads                           // the code that it loads was asked for, and is not loaded lazily
	Heartbeat                       // it is only counted
	Detail                          // its callback sleeps while nobody needs it
	BeginsCapture                   // it raises Captures, which the handler must lower
	EndsHandles                     // it ends something that a queued event may name
	MovesPools                      // it may move the driver's count of pool or graph memory
	FreesMemory                     // while Rooms is on, a question comes before it
	TellsMemory                     // while Rooms is on, a question follows its success; it has no other event
)

// Function describes a driver function to the callback.
type Function struct {
	Flags       Flags
	ParamsBytes uintptr   // how much of its parameters the handler reads
	Pointers    []Pointer // at most three; a Fallible function has some only if it hands out a handle
}

// Pointer is a parameter whose target the handler reads, so that a queued event needs a copy of that too.
type Pointer struct {
	Offset uintptr
	Bytes  uintptr // of the target, or of each of its elements

	// For an array, these say where the count of its elements is, and how wide.
	CountOffset, CountBytes uintptr

	Nested bool // the offsets are in the previous pointer's target, not in the parameters
}

// Mode is what a thread's driver calls are to the callback.
type Mode int

// The modes.
const (
	Traced      Mode = iota // they are the program's
	Untraced                // they are gpumem's own, and no events
	Failing                 // as Untraced, and each allocation is made to fail
	calibrating             // as Untraced, and a heartbeat enters Go for the self-tests of package goruntime
)

// Switch changes what the callback does on all threads. It is on while it has been raised more often than lowered.
type Switch int

// The switches. Captures, SerialLaunches and Details each keep the callbacks of launches and copies awake.
const (
	Captures       Switch = iota // a stream capture is open
	Injections                   // each Fallible call first asks whether it is to fail
	SerialLaunches               // launches take the launch lock
	Details                      // a check needs every launch and copy
	Lockstep                     // a thread that queues a call waits until Go has handled it
	Rooms                        // as Injections, and see FreesMemory and TellsMemory
	Properties                   // takes the place of Rooms for PropertiesID
)

// Event is the return of a driver call, a question about one, a notice, or about a pool. It is C's own
// gpumem_event, so it and the memory at its addresses are valid only until the handler returns.
type Event struct {
	Domain   int16 // CUPTI's
	queued   bool  // see Queued
	ID       int32 // CUPTI's
	Result   int32
	question int32 // see IsQuestion
	Tick     uint64
	Context  uintptr
	Thread   uintptr
	Stack    uintptr // for Frames; 0 unless a report may show it, or the thread could not enter Go
	Params   uintptr // CUPTI's struct of a call's parameters, or the code of a module that was loaded
	Symbol   uintptr // the name of a launched kernel, or the text of CUPTI's error
	Injected bool    // the answer to its question was that the call should fail

	// For a notice.
	Untraced bool // gpumem's own call caused it
	Loading  bool // it comes from a call that Loads

	InPoolCall bool // a Fallible call was made beneath a wrapper that hands out or takes back

	// For a notice about a module.
	Module    uint32 // CUPTI's id for it
	CodeBytes uint64
}

// QueuedEvent is an event that is handled later, and perhaps on another goroutine. It is C's own gpumem_queued.
type QueuedEvent struct {
	Event
	NativeThread bool    // its Stack reaches the start of a thread, so no Go frames are missing
	Device       int32   // of its context, or -1
	Goroutine    uint64  // 0 for a native thread, or if the id cannot be read
	Endings      Endings // for BeginQuery
	Time         int64   // when it was queued, in Unix nanoseconds
}

// Queued returns the rest of an event that was queued, and nil for any other.
func (e *Event) Queued() *QueuedEvent {
	if !e.queued {
		return nil
	}
	return (*QueuedEvent)(unsafe.Pointer(e))
}

// IsQuestion reports whether the event's thread waits for an answer. A Fallible call asks whether it is to fail.
func (e *Event) IsQuestion() bool { return atomic.LoadInt32(&e.question) != 0 }

// PoolDomain is the Domain of the events about the pools of known libraries. Their Params are a Block.
const PoolDomain = 1000

// Their IDs.
const (
	HandedOut    = iota
	TakenBack    // it has no Bytes
	PoolEnded    // it has only a File and a Pool
	PoolFileSeen // it has only a File, which is on a driver call's stack and may need its hooks
)

// File is a shared library, as it is or was loaded.
type File uintptr

// Block is what a wrapper has seen. It is C's own gpumem_block.
type Block struct {
	File    File
	Pool    uintptr // tells the file's pools apart
	Address uintptr
	Bytes   int64 // that were asked for

	Ticket  uint64 // orders the wrappers' calls
	Change  int64  // in the pool's own count of the bytes in use, or 0 if it has none
	Count   int64  // that count afterwards
	Counted bool   // Count is certain, since no other thread has moved it meanwhile
}

// Endings is how many calls that EndsHandles had begun by some moment.
type Endings uint64

// Quiet is a quiet moment that has begun.
type Quiet uint64

// Handler receives the events, on many goroutines at once. It must not panic, and must not call CatchUp.
type Handler interface {
	// Handle takes an event. For a question, it returns whether the call is to fail.
	Handle(*Event) (fail bool)
	// MissedQuestion stands for a question whose thread could wait no longer, and made its call.
	MissedQuestion()
}
