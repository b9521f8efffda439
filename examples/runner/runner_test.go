//go:build nvml

package runner

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/cudaglue/gonvml"
	"github.com/gpumem/gpumem/gpumemtest"
)

// TestMain also plays the model runner: it takes a context, and holds it until its input ends.
func TestMain(m *testing.M) {
	if os.Getenv("RUNNER") == "" {
		os.Exit(m.Run())
	}
	_, err := cudaglue.Open(0)
	fmt.Println("ready", err)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func startRunner(t *testing.T) (stop func()) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), "RUNNER=1")
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	bufio.NewScanner(output).Scan()
	return func() { _, _ = input.Close(), cmd.Wait() }
}

func TestRunnerIsStopped(t *testing.T) {
	cudaglue.ForTest(t)
	if nvml.Init() != nvml.SUCCESS {
		t.Skip("NVML does not start")
	}
	gpu, _ := nvml.DeviceGetHandleByIndex(0)
	if ordinal, err := gonvml.Ordinal(gpu); ordinal != 0 || err != nil {
		t.Skip("NVML's first device is not CUDA's: ", err)
	}
	runners := gpumemtest.Counter("bytes held by runners", gonvml.Descendants(gpu))

	gpumemtest.Run(t, func() { startRunner(t)() }, runners)

	r, err := gpumemtest.Measure(func() { t.Cleanup(startRunner(t)) }, runners)
	if err != nil || r.Err() == nil {
		t.Fatal("want a finding; the error is ", err)
	}
	t.Log(r.Err())
}
