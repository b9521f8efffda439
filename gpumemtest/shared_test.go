//go:build linux && cgo

package gpumemtest_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

// exportable places memory that can be exported as a descriptor.
func exportable(g *cudatest.GPU) uintptr {
	return cudatest.Ref(g, &[4]cuda.Placement{
		{Type: cuda.AllocationPinned, Handles: cuda.HandleDescriptor, Location: cuda.LocationDevice},
	})
}

func TestExportsAndImportsKeepMemoryAlive(t *testing.T) {
	g := cudatest.Open(t)
	where := exportable(g)
	share := func(closes, releases bool) func() {
		return func() {
			block := g.Make("cuMemCreate", 2*MiB, where, 0)
			fd := g.Make("cuMemExportToShareableHandle", block, cuda.HandleDescriptor, 0)
			g.Call("cuMemRelease", block)
			imported := g.Make("cuMemImportFromShareableHandle", fd, cuda.HandleDescriptor)
			if closes {
				cudatest.Must(0, syscall.Close(int(fd)))
			}
			if releases {
				g.Call("cuMemRelease", imported)
			}
		}
	}
	agrees(t, 0, share(true, true))
	unclosed := agrees(t, 2*MiB, share(false, true))
	fails(t, unclosed, "1 exported descriptor", "cuMemExportToShareableHandle", "shared_test.go")
	fails(t, agrees(t, 2*MiB, share(true, false)), "1 imported handle", "cuMemImportFromShareableHandle")
}

func TestDuplicateOfAnExportKeepsItsMemoryAlive(t *testing.T) {
	g := cudatest.Open(t)
	where := exportable(g)
	duplicate := func(bytes uintptr) int {
		block := g.Make("cuMemCreate", bytes, where, 0)
		fd := int(g.Make("cuMemExportToShareableHandle", block, cuda.HandleDescriptor, 0))
		g.Call("cuMemRelease", block)
		defer func() { cudatest.Must(0, syscall.Close(fd)) }()
		return cudatest.Must(syscall.Dup(fd))
	}
	closeIt := func(fd int) { cudatest.Must(0, syscall.Close(fd)) }
	var kept int
	r := agrees(t, 2*MiB, func() {
		kept = duplicate(2 * MiB)
		closeIt(duplicate(4 * MiB)) // this export gets the first one's number
	})
	fails(t, r, "1 exported descriptor")
	agrees(t, 0, func() { closeIt(duplicate(4 * MiB)) })
	closeIt(kept)

	// A duplicate takes the number of another export, which is closed, and a third export takes its original's.
	export := func() int {
		block := g.Make("cuMemCreate", 2*MiB, where, 0)
		defer g.Call("cuMemRelease", block)
		return int(g.Make("cuMemExportToShareableHandle", block, cuda.HandleDescriptor, 0))
	}
	agrees(t, 2*MiB, func() {
		block := g.Make("cuMemCreate", 4*MiB, where, 0)
		first, second := export(), export()
		closeIt(second)
		kept = cudatest.Must(syscall.Dup(first))
		closeIt(first)
		closeIt(int(g.Make("cuMemExportToShareableHandle", block, cuda.HandleDescriptor, 0)))
		g.Call("cuMemRelease", block)
	})
	closeIt(kept)

	// Two exports get one number, with no other call between them.
	agrees(t, 0, func() {
		block := g.Make("cuMemCreate", 2*MiB, where, 0)
		for range 2 {
			closeIt(int(g.Make("cuMemExportToShareableHandle", block, cuda.HandleDescriptor, 0)))
		}
		g.Call("cuMemRelease", block)
	})
}

func TestTextureAndSurfaceObjectsAreHandles(t *testing.T) {
	g := cudatest.Open(t)
	const loadAndStore = 2
	shape := cuda.Array3D{Width: 8, Height: 8, Format: cuda.FormatFloat, Channels: 1, Flags: loadAndStore}
	array := g.Make("cuArray3DCreate_v2", cudatest.Ref(g, &shape))
	resource, sampling := cudatest.Ref(g, &[18]uintptr{1: array}), cudatest.Ref(g, new([16]uintptr))
	for kind, noun := range map[string]string{"cuTexObject": "texture", "cuSurfObject": "surface"} {
		agrees(t, 0, func() { g.Call(kind+"Destroy", g.Make(kind+"Create", resource, sampling, 0)) })
		create := func() { g.Make(kind+"Create", resource, sampling, 0) }
		fails(t, measure(t, create, gpumemtest.Runs(3)), "leaked 3 "+noun+" objects", "shared_test.go")
	}
}

func TestOpenIPCMemoryIsALeak(t *testing.T) {
	const size = 256 * MiB
	g, handle := cudatest.Open(t), new([64]byte)
	if text := os.Getenv("IPC_HANDLE"); text != "" {
		cudatest.Must(hex.Decode(handle[:], []byte(text)))
		library := cudatest.Build(t, "libipc.so", "cc", "-fPIC", "testdata/ipc.c")
		open := func() uintptr {
			var address uintptr
			_ = g.Driver.Do(g.Context, func() error {
				call, open := caller(t, library), g.Driver.Symbol("cuIpcOpenMemHandle_v2")
				call("ipc_open", open, cudatest.Ref(g, &address), cudatest.Ref(g, handle))
				return nil
			})
			return address
		}
		agrees(t, 0, func() { g.Call("cuIpcCloseMemHandle", open()) })
		fails(t, agrees(t, size, func() { open() }), "cuIpcOpenMemHandle", "shared_test.go", "another process's memory")
		return
	}
	copy(handle[:], cuda.BytesOf(int64(size)))
	if !g.Simulated {
		g.Call("cuIpcGetMemHandle", cudatest.Ref(g, handle), g.Buffer(size))
	}
	importer := cudatest.Command(context.Background(), t, want{Env: []string{fmt.Sprintf("IPC_HANDLE=%x", *handle)}})
	if output, err := importer.CombinedOutput(); err != nil {
		t.Errorf("the importer: %v\n%s", err, output)
	}
}
