package lastwords

import (
	"os/exec"
	"syscall"
)

// detach keeps a signal to the whole group, such as a CI job's timeout, from killing the shell too.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
