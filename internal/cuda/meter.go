package cuda

import (
	"errors"
	"os"
	"slices"
	"sync"
)

// Resolution is the step in which the driver's and NVML's figures move.
const Resolution = 2 << 20

// Process is a user of a device. Bytes is 0 if NVML does not say.
type Process struct {
	PID   int
	Bytes int64
}

// Monitor is what we need of NVML. Devices go by UUID, because its order is not CUDA's.
type Monitor interface {
	Processes(uuid string) ([]Process, error)
	Memory(uuid string) (used, total int64, err error)
	// Own returns this process's figure, or 0. It is quicker than Processes.
	Own(uuid string) int64
}

// Meter reads counters. Its methods must run with the thread in relaxed capture mode.
type Meter struct {
	driver  *Driver
	monitor Monitor // nil on the simulator, whose devices no other process can use

	mu     sync.Mutex // keeps readings away from the trial allocation
	proven map[int]bool
	recent sync.Map // by device: free memory, and the process's own at that time
	uuids  []string // read at the start, since a callback may not ask the driver
}

// NewMeter returns a meter.
func NewMeter(driver *Driver, monitor Monitor) *Meter {
	m := &Meter{driver: driver, monitor: monitor, proven: map[int]bool{}}
	for device := range driver.Devices {
		m.uuids = append(m.uuids, driver.UUID(device))
	}
	return m
}

// Pools is the memory of a device's pools and graphs.
type Pools struct{ Used, Reserved, GraphUsed, GraphReserved int64 }

// Idle returns what they hold for reuse.
func (p Pools) Idle() int64 { return p.Reserved - p.Used + p.GraphReserved - p.GraphUsed }

// poolsOf adds the device's own pools to those that the program made.
func poolsOf(get getter, device int, custom []uintptr) []uintptr {
	pools := slices.Clone(custom)
	for _, ask := range []string{"cuDeviceGetDefaultMemPool", "cuDeviceGetMemPool"} {
		if pool := get(ask, Out, uintptr(device)); pool != 0 && !slices.Contains(pools, pool) {
			pools = append(pools, pool)
		}
	}
	return pools
}

// Pools reads a device's pools. A device that supports none has none.
func (m *Meter) Pools(ctx Context, device int, custom []uintptr) Pools {
	return readPools(m.directly(ctx), device, custom)
}

// PoolsFromCallback is Pools for a caller that may not call the driver itself.
func (m *Meter) PoolsFromCallback(ctx Context, device int, custom []uintptr) Pools {
	return readPools(func(name string, args ...uintptr) uintptr {
		reply, _ := m.driver.OnHelper(ctx, name, args...)
		return reply[0]
	}, device, custom)
}

// getter returns what a driver function writes, or 0.
type getter func(name string, args ...uintptr) uintptr

func (m *Meter) directly(ctx Context) getter {
	return func(name string, args ...uintptr) uintptr {
		value, _ := m.driver.Get(ctx, name, args...)
		return value
	}
}

func readPools(get getter, device int, custom []uintptr) (p Pools) {
	read := func(name string, of, attribute uintptr) int64 { return int64(get(name, of, attribute, Out)) }
	for _, pool := range poolsOf(get, device, custom) {
		p.Used += read("cuMemPoolGetAttribute", pool, PoolUsed)
		p.Reserved += read("cuMemPoolGetAttribute", pool, PoolReserved)
	}
	p.GraphUsed = read("cuDeviceGetGraphMemAttribute", uintptr(device), GraphUsed)
	p.GraphReserved = read("cuDeviceGetGraphMemAttribute", uintptr(device), GraphReserved)
	return p
}

// Trim gives the idle memory of a device's pools and graphs back. What cannot be trimmed stays.
func (m *Meter) Trim(ctx Context, device int, custom []uintptr) {
	for _, pool := range poolsOf(m.directly(ctx), device, custom) {
		_ = m.driver.Call(ctx, "cuMemPoolTrimTo", pool, 0)
	}
	_ = m.driver.Call(ctx, "cuDeviceGraphMemTrim", uintptr(device))
}

// Memory returns what all processes use of a device. Without a context it asks NVML.
func (m *Meter) Memory(ctx Context, device int) (used, total int64, err error) {
	if ctx != 0 {
		info, err := m.driver.GetAll(ctx, "cuMemGetInfo_v2", Out, Out)
		return int64(info[1] - info[0]), int64(info[1]), err
	}
	if m.monitor == nil {
		return 0, 0, errors.New("the device has no context")
	}
	return m.monitor.Memory(m.uuids[device])
}

// StackBytes returns what a context's kernel stack takes at a limit for each thread.
func (m *Meter) StackBytes(device int, limit int64) int64 {
	processors, _ := m.driver.Get(0, "cuDeviceGetAttribute", Out, DeviceProcessors, uintptr(device))
	threads, _ := m.driver.Get(0, "cuDeviceGetAttribute", Out, DeviceThreadsEach, uintptr(device))
	return limit * int64(processors) * int64(threads)
}

// share returns NVML's figure for this process, 0 if it has none, and whether we are the only user.
func (m *Meter) share(device int) (bytes int64, alone bool, err error) {
	if m.monitor == nil {
		return 0, true, nil
	}
	users, err := m.monitor.Processes(m.uuids[device])
	if err != nil {
		return 0, false, err
	}
	i := slices.IndexFunc(users, func(p Process) bool { return p.PID == os.Getpid() })
	if i < 0 {
		return 0, false, errors.New("NVML does not list this process, as in some containers and under MPS")
	}
	return users[i].Bytes, len(users) == 1, nil
}

// Share returns what this process uses of a device, or 0 if that is not known.
func (m *Meter) Share(ctx Context, device int) int64 {
	bytes, alone, _ := m.share(device)
	if bytes == 0 && alone && ctx != 0 {
		bytes, _, _ = m.Memory(ctx, device)
	}
	return bytes
}

// Own returns NVML's figure for this process, or 0. Nothing but this process uses the simulator, so there it asks the driver.
func (m *Meter) Own(ctx Context, device int) int64 {
	if m.monitor != nil {
		return m.monitor.Own(m.uuids[device])
	}
	reply, _ := m.driver.OnHelper(ctx, "cuMemGetInfo_v2", Out, Out)
	return int64(reply[1] - reply[0])
}

// HasOwnFigure reports whether Own has been seen to follow an allocation.
func (m *Meter) HasOwnFigure(ctx Context, device int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.monitor == nil || m.prove(ctx, device)
}

// OwnQuickly is Own, but asks NVML, which is slow, only if free memory has moved. Another process could offset
// a change exactly, so it is for notes.
func (m *Meter) OwnQuickly(ctx Context, device int) int64 {
	reply, err := m.driver.GetAll(ctx, "cuMemGetInfo_v2", Out, Out)
	if recent, ok := m.recent.Load(device); ok && err == nil && recent.([2]int64)[0] == int64(reply[0]) {
		return recent.([2]int64)[1]
	}
	own := m.Own(ctx, device)
	m.recent.Store(device, [2]int64{int64(reply[0]), own})
	return own
}
