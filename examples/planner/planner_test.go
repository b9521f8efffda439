package planner

import (
	"fmt"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
)

const MiB = gpumemtest.MiB

var model = Model{Layers: 8, LayerBytes: 16 * MiB, ScratchBytes: 24 * MiB}

func TestCarefulFitsEveryCard(t *testing.T) {
	for free, want := range map[gpumemtest.Bytes]int64{512 * MiB: 8, 100 * MiB: 4, 30 * MiB: 0} {
		t.Run(fmt.Sprint(free), func(t *testing.T) {
			gpu := openDevice(t)
			gpumemtest.Check(t, gpumemtest.Headroom(free))
			loaded, err := Load(gpu, model, Careful)
			if err != nil {
				t.Fatal(err)
			}
			if loaded.Offloaded != want {
				t.Errorf("offloaded %d layers, want %d", loaded.Offloaded, want)
			}
			if err := loaded.Close(); err != nil {
				t.Error(err)
			}
		})
	}
}

// With go test -v, the note says what was refused, and what held the memory.
func TestHastyFailsOnlyOnASmallCard(t *testing.T) {
	gpu := openDevice(t)
	var err error
	loadAndClose := func() {
		var loaded *Loaded
		loaded, err = Load(gpu, model, Hasty)
		if err == nil {
			err = loaded.Close()
		}
	}
	gpumemtest.Run(t, loadAndClose)
	if err != nil {
		t.Fatal("on the real card: ", err)
	}
	gpumemtest.Run(t, loadAndClose, gpumemtest.Headroom(100*MiB)) // which also checks the error path for leaks
	if err == nil {
		t.Fatal("six layers and the scratch do not fit in 100 MiB, and yet they loaded")
	}
	t.Log("on the small card: ", err)
}
