package trace

import (
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/known"
	"github.com/gpumem/gpumem/internal/ledger"
)

// The driver gives notice of code that it loads or unloads, whether a call asked for that or a launch needed it.

// lazyLoading stands for the function of a notice of code that no call asked for.
var lazyLoading = &row{api: "lazy loading", kind: ledger.Code}

// load records a module. The CUDA runtime loads those that are embedded in a program, and like
// NVIDIA's libraries it does so on first use and keeps them.
func (t *Tracer) load(c *call) {
	t.identify(c)
	embedded := c.has(desc) && *cuda.Foreign[uint32](c.arg(desc)) == cuda.EmbeddedCodeMagic
	c.Lazy = embedded || known.IsNVIDIA(c.Site.Caller())
	t.ledger.Alloc(&c.Call, c.row.kind, c.made(), 0)
}

// moduleLoaded handles the notice. asked says that the program's call loads the module, which is else loaded lazily.
func (t *Tracer) moduleLoaded(c *call, module uintptr, codeBytes int, asked bool) {
	if users := heapUsers(cuda.ForeignSlice[byte](c.params, codeBytes)); len(users) > 0 {
		t.mu.Lock()
		for _, name := range users {
			t.usesHeap[name] = true
		}
		t.mu.Unlock()
	}
	if !asked {
		c.row, c.Lazy = lazyLoading, true
		id := c.idOf(module)
		t.identify(c)
		t.ledger.Alloc(&c.Call, ledger.Code, id, int64(codeBytes))
	}
}

// moduleUnloading handles the notice.
func (t *Tracer) moduleUnloading(c *call, module uintptr) {
	c.row = lazyLoading
	t.ledger.Free(ledger.Code, c.idOf(module), c.Tick, goruntime.OtherRoot)
}
