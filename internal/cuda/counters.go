package cuda

// Resolution is the step in which the driver's and NVML's figures for memory move.
const Resolution = 2 << 20

// Parts says which counters to read. Each costs calls, and NVML's take far longer than the driver's.
type Parts uint8

// The parts, each with the fields of Counters that it fills in.
const (
	Pools        Parts = 1 << iota // PoolUsed, PoolReserved, GraphUsed and GraphReserved
	DeviceMemory                   // Used, Total and Err; without a context, from NVML
	KernelStack                    // Stack
	Users                          // Own, Alone and Unlisted, from two of NVML's lists
	OwnMemory                      // Own, from one of them

	// RecentOwnMemory is OwnMemory, but asks NVML only if free memory has moved since the last
	// such reading. Another process could offset a change exactly, so it is only for notes.
	RecentOwnMemory
	// Proof fills in Proven. Until that has been true once for the device, it makes a trial allocation.
	Proof
	// ViaHelper is no part. It sends the driver's calls to the helper thread,
	// as a callback must. It goes with Pools and OwnMemory.
	ViaHelper
)

func (p Parts) has(anyOf Parts) bool { return p&anyOf != 0 }

// Counters is one reading of a device, in bytes. What was not asked for, or cannot be had, is 0.
type Counters struct {
	PoolUsed, PoolReserved   int64 // of the pools for async allocations
	GraphUsed, GraphReserved int64 // what is used falls only after a trim
	Stack                    int64 // what the context keeps for its kernels' stacks

	Used, Total int64 // by all processes
	Err         error // why those are missing: the context's error, such as a kernel's fault, or NVML's

	Own      int64 // NVML's figure for this process
	Unlisted error // why NVML does not list this process
	Alone    bool  // no other process uses the device
	Proven   bool  // NVML's figure has been seen to follow an allocation
}

// Reserved returns all that pools and graphs have taken from the device.
func (c Counters) Reserved() int64 { return c.PoolReserved + c.GraphReserved }

// Idle returns the part of Reserved that they hold for reuse.
func (c Counters) Idle() int64 { return c.Reserved() - c.PoolUsed - c.GraphUsed }

// Free returns what no process uses.
func (c Counters) Free() int64 { return c.Total - c.Used }

// Process returns what this process uses, or 0 if that is not known. It needs Users and DeviceMemory.
func (c Counters) Process() int64 {
	if c.Own == 0 && c.Alone {
		return c.Used
	}
	return c.Own
}
