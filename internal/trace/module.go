package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/known"
)

// load records a module, unless it is code that CUDA loads lazily and nobody can unload.
func (t *Tracer) load(c *call) {
	t.identify(c)
	embedded := c.has(desc) && *cuda.Foreign[uint32](c.arg(desc)) == cuda.EmbeddedCodeMagic
	// NVIDIA's libraries keep their kernels for the life of the process.
	if !embedded && !known.IsNVIDIA(c.Site.Caller()) {
		t.ledger.Alloc(&c.Call, c.row.kind, c.made(), 0)
	}
}

// moduleLoaded handles the notice. asked says that the program's call loads the module, which is else loaded lazily.
func (t *Tracer) moduleLoaded(c *call, codeBytes int, asked bool) {
	if users := heapUsers(cuda.ForeignSlice[byte](c.params, codeBytes)); len(users) > 0 {
		t.mu.Lock()
		for _, name := range users {
			t.usesHeap[name] = true
		}
		t.mu.Unlock()
	}
	if !asked {
		c.findCaller()
		t.ledger.LoadedCode(&c.Call, int64(codeBytes))
	}
}
