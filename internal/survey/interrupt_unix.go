//go:build unix

package survey

import (
	"os/exec"
	"syscall"
)

// interruptAsGroup makes an interrupt reach the test binaries too. The go command does not pass one on.
func interruptAsGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
}
