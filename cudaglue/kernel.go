package cudaglue

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gpumem/gpumem/internal/cuda"
)

// Module is compiled PTX.
type Module struct {
	life    lifetime
	context *Context
	handle  uintptr
}

// LoadPTX has the driver compile PTX. The error for bad PTX holds the compiler's log.
func (c *Context) LoadPTX(ptx string) (*Module, error) {
	if err := c.lifetime().enter(); err != nil {
		return nil, describe(err)
	}
	defer c.life.leave()
	handle, err := c.driver.LoadPTX(c.handle, ptx)
	if err != nil {
		return nil, describe(err)
	}
	return &Module{life: c.owned("module", "cuModuleUnload", handle), context: c, handle: handle}, nil
}

// Close unloads the module, and with it its kernels.
func (m *Module) Close() error { return describe(m.lifetime().close()) }

func (m *Module) lifetime() *lifetime {
	if m == nil {
		return nil
	}
	return &m.life
}

// enter keeps both the module and its context valid until leave.
func (m *Module) enter() error {
	if err := m.lifetime().enter(); err != nil {
		return err
	}
	err := m.context.life.enter()
	if err != nil {
		m.life.leave()
	}
	return err
}

func (m *Module) leave() {
	m.context.life.leave()
	m.life.leave()
}

// Kernel is an entry point of a Module.
type Kernel struct {
	module     *Module
	name       string
	handle     uintptr
	parameters []parameter
	checked    bool // drivers before 12.4 do not describe parameters
}

type parameter struct{ offset, size int }

// Kernel finds a kernel by the name that it has in the PTX.
func (m *Module) Kernel(name string) (*Kernel, error) {
	if err := m.enter(); err != nil {
		return nil, describe(err)
	}
	defer m.leave()
	var pins cuda.Pins
	defer pins.Release()
	driver, ctx := m.context.driver, m.context.handle
	handle, err := driver.Get(ctx, "cuModuleGetFunction", cuda.Out, m.handle, pins.String(name))
	if err != nil {
		return nil, describe(fmt.Errorf("no kernel %q: %w; pass the name of an .entry in the PTX", name, err))
	}
	k := &Kernel{module: m, name: name, handle: handle}
	for {
		info, err := driver.GetAll(ctx, "cuFuncGetParamInfo", handle, uintptr(len(k.parameters)), cuda.Out, cuda.Out)
		if err != nil {
			k.checked = cuda.Code(err) == cuda.InvalidValue // the index is past the last
			return k, nil
		}
		k.parameters = append(k.parameters, parameter{int(info[0]), int(info[1])})
	}
}

// Grid is the shape of a launch.
type Grid struct {
	Blocks, Threads int
	Shared          int // bytes of dynamic shared memory for each block
}

// Arg is an argument of a kernel: a Ptr, or a number from Scalar.
type Arg interface{ bytes() []byte }

type scalar []byte

func (s scalar) bytes() []byte { return s }
func (p Ptr) bytes() []byte    { return cuda.BytesOf(p) }

// Scalar makes a number an argument. Its type must have the size of the kernel's parameter.
func Scalar[T Number](value T) Arg { return scalar(cuda.BytesOf(value)) }

// Launch submits the kernel to a queue of its own device, and does not wait for it.
func (k *Kernel) Launch(q Queue, grid Grid, args ...Arg) error {
	if k == nil {
		return describe(errUnopened)
	}
	tooSmall := min(grid.Blocks, grid.Threads) < 1 || grid.Shared < 0
	tooLarge := max(grid.Blocks, grid.Threads, grid.Shared) > math.MaxInt32
	if tooSmall || tooLarge {
		return fmt.Errorf("cudaglue: the grid %+v is out of range; pass at least one block and one thread", grid)
	}
	packed, err := k.pack(args)
	if err == nil {
		err = k.module.enter()
	}
	if err != nil {
		return describe(err)
	}
	defer k.module.leave()
	return onQueue(q, func(c *Context, stream uintptr) error {
		return describe(c.driver.Launch(c.handle, k.handle, cuda.LaunchConfig{
			Grid: [3]uint32{uint32(grid.Blocks), 1, 1}, Block: [3]uint32{uint32(grid.Threads), 1, 1},
			Shared: uint32(grid.Shared), Stream: stream,
		}, packed))
	})
}

func (k *Kernel) pack(args []Arg) (packed []byte, err error) {
	if slices.Contains(args, nil) {
		return nil, errors.New("an argument is nil; pass a Ptr or a Scalar")
	}
	if k.checked && len(args) != len(k.parameters) {
		return nil, fmt.Errorf("kernel %s takes %d arguments, not %d", k.name, len(k.parameters), len(args))
	}
	for i, arg := range args {
		value := arg.bytes()
		p := parameter{(len(packed) + len(value) - 1) / len(value) * len(value), len(value)}
		if k.checked {
			p = k.parameters[i]
		}
		if p.size != len(value) {
			return nil, fmt.Errorf("argument %d of kernel %s takes %d bytes, not %d; convert it",
				i+1, k.name, p.size, len(value))
		}
		packed = append(append(packed, make([]byte, p.offset-len(packed))...), value...)
	}
	return packed, nil
}
