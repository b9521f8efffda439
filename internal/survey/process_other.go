//go:build !linux

package survey

import (
	"os/exec"
	"syscall"
)

// interruptAsGroup leaves it to the terminal, which tells every process.
func interruptAsGroup(*exec.Cmd) {}

func startChild(cmd *exec.Cmd) error { return cmd.Start() }

func waitForChild(cmd *exec.Cmd) syscall.WaitStatus {
	_ = cmd.Wait() // the status tells
	return cmd.ProcessState.Sys().(syscall.WaitStatus)
}
