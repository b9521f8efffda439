package render

import (
	"errors"
	"strings"
	"testing"

	"github.com/gpumem/gpumem/internal/baseline"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/verdict"
)

func TestBytesNeverRoundsWithoutGivingTheNumber(t *testing.T) {
	for n, want := range map[int64]string{
		0:             "0 B",
		1023:          "1023 B",
		1025:          "1025 B",
		1024 + 128:    "1152 B", // an eighth needs three decimals
		1024 + 256:    "1.25 KiB",
		-1536:         "-1.5 KiB",
		10 << 20:      "10 MiB",
		1<<20 + 1:     "1 MiB (1048577 B)",
		1<<20 + 1<<17: "1.12 MiB (1179648 B)",
		1 << 50:       "1024 TiB",
	} {
		if got := Bytes(n); got != want {
			t.Errorf("%d is %q, want %q", n, got, want)
		}
	}
}

func TestRecordedCountHasNoUnit(t *testing.T) {
	for name, want := range map[string]string{
		baseline.Allocs:        "allocs 2048",
		baseline.LeakedAllocs:  "leaked-allocs 2048",
		baseline.LeakedHandles: "leaked-handles 2048",
		baseline.LeakedBytes:   "leaked-bytes 2 KiB",
	} {
		if got := recordedFigure(baseline.Key{Name: name}, 2048); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestUnknownFigureIsNotCalledALowerBound(t *testing.T) {
	for precision, want := range map[outcome.Precision]string{
		outcome.AtLeast: "not exact: Peak, only a lower bound: ",
		outcome.Unknown: "not exact: Peak, unknown: ",
	} {
		var o outcome.Outcome
		o.Degrade(precision, doubt.If(doubt.Failed, errors.New("why")), outcome.Peak)
		if notes := Inexact(&o); len(notes) != 1 || !strings.HasPrefix(notes[0], want) {
			t.Errorf("the notes are %q, want %q", notes, want)
		}
	}
}

func TestAdvisedUpdateRecordsOnTheSameKindOfDevice(t *testing.T) {
	for simulated, want := range map[bool]string{
		false: "GPUMEM_UPDATE=1 go test -run '^TestA$'",
		true:  "GPUMEM_DEVICE=sim GPUMEM_UPDATE=1 go test -run '^TestA$'",
	} {
		v := &verdict.Verdict{
			Limits:  verdict.Limits{Baseline: true, Record: baseline.Check{Test: "TestA/b", Nth: 1}},
			Outcome: &outcome.Outcome{Simulated: simulated},
		}
		if got := updateCommand(v); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
