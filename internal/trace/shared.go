package trace

import (
	"cmp"
	"os"
	"strconv"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/ledger"
)

// descriptor is a file descriptor that keeps exported memory alive. No driver call closes one, so we look.
type descriptor struct {
	file  os.FileInfo
	block *block // nil for a pool's, or for memory that is older than the trace
	born  uint64
}

func fileOf(fd int) os.FileInfo {
	info, _ := os.Stat("/proc/self/fd/" + strconv.Itoa(fd)) // nil if it is closed
	return info
}

func (t *Tracer) export(c *call) {
	if c.arg(narrow) != cuda.HandleDescriptor {
		return
	}
	fd := int(*cuda.Foreign[int32](c.arg(desc)))
	t.closed(func(other int, _ descriptor) bool { return other == fd })
	t.record(c, ledger.Descriptor, uintptr(c.Tick), 0)
	t.mu.Lock()
	defer t.mu.Unlock()
	d := descriptor{fileOf(fd), t.blockOf(c.arg(handle), c.Tick), c.Tick}
	if t.descriptors[fd] = d; d.block != nil {
		d.block.exports++
	}
	t.exported.Add(1)
}

func (t *Tracer) noticeClosed() {
	if t.exported.Load() > 0 {
		t.closed(func(fd int, d descriptor) bool { return !os.SameFile(d.file, fileOf(fd)) })
	}
}

func (t *Tracer) closed(is func(int, descriptor) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for fd, d := range t.descriptors {
		if !is(fd, d) {
			continue
		}
		delete(t.descriptors, fd)
		t.exported.Add(-1)
		if t.ledger.Free(ledger.Descriptor, uintptr(d.born), d.born, goruntime.OtherRoot); d.block == nil {
			continue
		}
		d.block.exports--
		for _, id := range t.ended(d.block) {
			t.ledger.Free(ledger.Virtual, id, uint64(id), goruntime.OtherRoot)
		}
	}
}

// importMemory records another process's memory, which cannot be freed while it is open here.
func (t *Tracer) importMemory(c *call) {
	reply, _ := t.ask(c, "cuMemGetAddressRange_v2", cuda.Out, cuda.Out, c.made())
	t.record(c, ledger.Imported, c.made(), cmp.Or(int64(reply[1]), 1)) // a leak must have a size
}
