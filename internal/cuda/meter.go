package cuda

import (
	"errors"
	"os"
	"slices"
	"sync"
)

// Meter reads counters. While a stream is captured, its methods must run with the thread in relaxed capture mode.
type Meter struct {
	driver  *Driver
	monitor Monitor  // nil on the simulator, whose devices no other process can use
	uuids   []string // read at the start, since a callback may not ask the driver
	recent  sync.Map // from a device to its recentOwn

	proving sync.Mutex // keeps the readings that need a proof away from a trial allocation
	proven  map[int]bool
}

// recentOwn is the process's memory at a moment when the device had so much free.
type recentOwn struct{ free, own int64 }

// NewMeter returns a meter.
func NewMeter(driver *Driver, monitor Monitor) *Meter {
	m := &Meter{driver: driver, monitor: monitor, proven: map[int]bool{}}
	for device := range driver.Devices {
		m.uuids = append(m.uuids, driver.UUID(device))
	}
	return m
}

// Read reads some of a device's counters in a context. custom is the pools that the program made there.
func (m *Meter) Read(ctx Context, device int, custom []uintptr, parts Parts) (c Counters) {
	r := reader{Meter: m, ctx: ctx, device: device, viaHelper: parts.has(ViaHelper)}
	if parts.has(Proof) {
		m.proving.Lock()
		defer m.proving.Unlock()
		c.Proven = r.prove()
	}
	if parts.has(DeviceMemory | RecentOwnMemory) {
		c.Used, c.Total, c.Err = r.deviceMemory()
	}
	switch {
	case parts.has(Users):
		c.Own, c.Alone, c.Unlisted = r.users()
	case parts.has(OwnMemory):
		c.Own = r.own()
	case parts.has(RecentOwnMemory):
		c.Own = r.ownUnlessUnmoved(&c)
	}
	if parts.has(Pools) {
		r.addPools(&c, custom)
	}
	if parts.has(KernelStack) {
		c.Stack = m.StackBytes(device, r.get("cuCtxGetLimit", Out, LimitStack))
	}
	return c
}

// Processes lists the users of all devices, each once for every device that it uses. It is not for the simulator.
func (m *Meter) Processes() (all []Process, err error) {
	for _, uuid := range m.uuids {
		users, err := m.monitor.Processes(uuid)
		if err != nil {
			return nil, err
		}
		all = append(all, users...)
	}
	return all, nil
}

// StackBytes returns what a context's kernel stack takes at a limit for each thread.
func (m *Meter) StackBytes(device int, limit int64) int64 {
	r := reader{Meter: m}
	processors := r.get("cuDeviceGetAttribute", Out, DeviceProcessors, uintptr(device))
	threads := r.get("cuDeviceGetAttribute", Out, DeviceThreadsEach, uintptr(device))
	return limit * processors * threads
}

// Trim gives the idle memory of a device's pools and graphs back. What cannot be trimmed stays.
func (m *Meter) Trim(ctx Context, device int, custom []uintptr) {
	r := reader{Meter: m, ctx: ctx, device: device}
	for _, pool := range r.pools(custom) {
		_ = m.driver.Call(ctx, "cuMemPoolTrimTo", pool, 0)
	}
	_ = m.driver.Call(ctx, "cuDeviceGraphMemTrim", uintptr(device))
}

// reader makes the calls of one reading.
type reader struct {
	*Meter
	ctx       Context
	device    int
	viaHelper bool
}

// query returns what a driver function writes, which is zeros if it fails.
func (r reader) query(name string, args ...uintptr) (reply Reply) {
	if r.viaHelper {
		reply, _ = r.driver.OnHelper(r.ctx, name, args...)
	} else {
		reply, _ = r.driver.GetAll(r.ctx, name, args...)
	}
	return reply
}

func (r reader) get(name string, args ...uintptr) int64 { return int64(r.query(name, args...)[0]) }

// pools adds the device's own pools, if it supports any, to those that the program made.
func (r reader) pools(custom []uintptr) []uintptr {
	pools := slices.Clone(custom)
	for _, name := range []string{"cuDeviceGetDefaultMemPool", "cuDeviceGetMemPool"} {
		pool := r.query(name, Out, uintptr(r.device))[0]
		if pool != 0 && !slices.Contains(pools, pool) {
			pools = append(pools, pool)
		}
	}
	return pools
}

func (r reader) addPools(c *Counters, custom []uintptr) {
	for _, pool := range r.pools(custom) {
		c.PoolUsed += r.get("cuMemPoolGetAttribute", pool, PoolUsed, Out)
		c.PoolReserved += r.get("cuMemPoolGetAttribute", pool, PoolReserved, Out)
	}
	c.GraphUsed = r.get("cuDeviceGetGraphMemAttribute", uintptr(r.device), GraphUsed, Out)
	c.GraphReserved = r.get("cuDeviceGetGraphMemAttribute", uintptr(r.device), GraphReserved, Out)
}

func (r reader) deviceMemory() (used, total int64, err error) {
	switch {
	case r.ctx != 0:
		info, err := r.driver.GetAll(r.ctx, "cuMemGetInfo_v2", Out, Out)
		return usedIn(info), int64(info[1]), err
	case r.monitor == nil:
		return 0, 0, errors.New("the device has no context")
	}
	return r.monitor.Memory(r.uuids[r.device])
}

// usedIn takes the reply of cuMemGetInfo, which is what is free and the total.
func usedIn(info Reply) int64 { return int64(info[1] - info[0]) }

func (r reader) users() (own int64, alone bool, unlisted error) {
	if r.monitor == nil {
		return 0, true, nil
	}
	users, err := r.monitor.Processes(r.uuids[r.device])
	if err != nil {
		return 0, false, err
	}
	i := slices.IndexFunc(users, func(p Process) bool { return p.PID == os.Getpid() })
	if i < 0 {
		return 0, false, errors.New("NVML does not list this process, as in some containers and under MPS")
	}
	return users[i].Bytes, len(users) == 1, nil
}

func (r reader) own() int64 {
	if r.monitor == nil {
		return usedIn(r.query("cuMemGetInfo_v2", Out, Out)) // all that is used of the simulator is ours
	}
	return r.monitor.Own(r.uuids[r.device])
}

// ownUnlessUnmoved takes counters that have their DeviceMemory.
func (r reader) ownUnlessUnmoved(now *Counters) int64 {
	stored, _ := r.recent.Load(r.device)
	last, known := stored.(recentOwn)
	if known && now.Err == nil && last.free == now.Free() {
		return last.own
	}
	own := r.own()
	r.recent.Store(r.device, recentOwn{free: now.Free(), own: own})
	return own
}

// prove reports whether NVML's figure has been seen to move with an allocation of ours. In a container it may not.
func (r reader) prove() bool {
	if r.monitor == nil || r.proven[r.device] {
		return true
	}
	before, _, _ := r.users()
	if before == 0 {
		return false
	}
	const trial = 2 * Resolution
	address, err := r.driver.Get(r.ctx, "cuMemAlloc_v2", Out, trial)
	if err != nil {
		return false
	}
	during, _, _ := r.users()
	err = r.driver.Call(r.ctx, "cuMemFree_v2", address)
	after, _, _ := r.users()
	r.proven[r.device] = err == nil && during-before == trial && after == before
	return r.proven[r.device]
}
