package lastwords

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
)

// script waits for the end of its input, and then prints the file up to its first empty line.
// It uses only the shell's own commands, and never takes the file's text for one.
const script = `read -r _; while IFS= read -r line <&3 && [ -n "$line" ]; do printf '%s\n' "$line"; done`

// watcher is the shell.
type watcher struct {
	cmd  *exec.Cmd // it holds the pipe open
	file *os.File
}

func startWatcher() (*watcher, error) {
	out := lastingOutput()
	if out == nil {
		return nil, errors.New("the program captures its own output")
	}
	file, err := os.CreateTemp("", "gpumem")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // it serves all the same

	cmd := exec.Command("/bin/sh", "-c", script)
	cmd.Env = []string{} // the program's may preload anything
	cmd.Stdout = out
	cmd.ExtraFiles = append([]*os.File{file}, make([]*os.File, highestDescriptor())...)
	detach(cmd)
	_, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &watcher{cmd, file}, nil
}

// highestDescriptor tells how many to close in the shell, by passing it nil for each. C opens its own without
// close-on-exec, and a pipe or a lock that the shell held too would hang the program. It allows for a few new ones.
func highestDescriptor() (highest int) {
	const spare = 16
	open, _ := os.ReadDir("/proc/self/fd") // then only the first few are closed
	for _, entry := range open {
		n, _ := strconv.Atoi(entry.Name()) // each is a number
		highest = max(highest, n)
	}
	return highest + spare
}

// write replaces the text, which has no empty line, in one step: the process may die at any moment.
func (w *watcher) write(text string) error {
	_, err := w.file.WriteAt([]byte(text+"\n"), 0)
	return err
}

// stop takes nil too. Its errors would only say that the shell has been killed, or is gone already.
func (w *watcher) stop() {
	if w != nil {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
		_ = w.file.Close()
	}
}

// output is one of the process's outputs, and what it was at the start.
type output struct {
	file    *os.File
	atStart fs.FileInfo
}

var outputs = []output{outputOf(os.Stderr), outputOf(os.Stdout)}

func outputOf(file *os.File) output {
	info, _ := file.Stat() // then it is the same as no other
	return output{file, info}
}

// lastingOutput passes over a pipe that the program has put in an output's place. Its
// reader would die with the process, or else wait for the watcher to close it. It may return nil.
func lastingOutput() *os.File {
	for _, out := range outputs {
		now, err := out.file.Stat()
		if err == nil && (now.Mode().IsRegular() || os.SameFile(now, out.atStart)) {
			return out.file
		}
	}
	return nil
}
