package trace

import (
	"os"
	"testing"

	"github.com/gpumem/gpumem/internal/ledger"
)

// A kernel may refuse marks. Then only the reuse of its number tells an old export from a new one.
func TestUnmarkedExportEndsWhenItsNumberIsReused(t *testing.T) {
	fd := int(os.Stdout.Fd())
	tracer := &Tracer{ledger: ledger.New(), virtual: newVirtual()}
	tracer.descriptors[fd] = descriptor{file: fileOf(fd), mark: noMark}
	tracer.exported.Add(1)

	tracer.noticeClosed()
	if tracer.exported.Load() != 1 {
		t.Fatal("it ended while it was open")
	}
	tracer.followClosed(fd)
	if tracer.exported.Load() != 0 {
		t.Error("it is still open, although a new export has its number")
	}
}
