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

// startChild makes this process the parent of all orphans beneath it. The child ends with the caller's thread.
func startChild(cmd *exec.Cmd) error {
	const setChildSubreaper = 36
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, setChildSubreaper, 1, 0) // Linux has had it since 3.4
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd.Start()
}

// waitForChild also waits for the orphans that end meanwhile, as init would: a test may be watching for that.
func waitForChild(cmd *exec.Cmd) syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == cmd.Process.Pid || err == syscall.ECHILD {
			return status
		}
	}
}
