package survey

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// child is one process of the test binary: the run, or a repeat.
type child struct {
	order          order
	args           []string
	stdout, stderr *os.File

	// It gets the signal stop after limit, unless that is 0.
	// With untilSilent, each line of its journal starts that anew.
	limit       time.Duration
	stop        os.Signal
	untilSilent bool
}

// exit is how a child ended.
type exit struct {
	syscall.WaitStatus
	stopped bool // for having run too long
	events  []event

	outputWasCut bool // a process that it started kept its output open for too long
}

func (e exit) succeeded() bool { return e.Exited() && e.ExitStatus() == 0 }

func (e exit) String() string {
	if e.Signaled() {
		return "signal: " + e.Signal().String()
	}
	return fmt.Sprint("exit status ", e.ExitStatus())
}

// run starts a child and waits for it, and for none of the processes that it starts.
func (s *supervisor) run(c child) (exit, error) {
	cmd, journal, err := s.prepare(c)
	if err == nil {
		err = startChild(cmd)
	}
	if err != nil {
		return exit{}, err
	}
	ended := make(chan syscall.WaitStatus)
	go func() { ended <- waitForChild(cmd) }()

	var e exit
	var journalSize int64
	since := time.Now()
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case e.WaitStatus = <-ended:
			e.events = readJournal(journal)
			return e, nil
		case signal := <-s.signals:
			s.interrupted = true
			if signal != os.Interrupt || s.isAlone() { // the command interrupts the whole group
				_ = cmd.Process.Signal(signal) // it may have just ended
			}
		case now := <-tick:
			if info, err := os.Stat(journal); c.untilSilent && err == nil && info.Size() > journalSize {
				journalSize, since = info.Size(), now
			}
			if c.limit > 0 && now.Sub(since) > c.limit {
				_ = cmd.Process.Signal(c.stop) // likewise
				e.stopped, since = true, now
				c.limit, c.stop = 5*time.Second, os.Kill
			}
		}
	}
}

// prepare writes the child's order, in a folder of its own.
func (s *supervisor) prepare(c child) (cmd *exec.Cmd, journal string, err error) {
	c.order.Folder, err = os.MkdirTemp(s.folder, "child")
	if err != nil {
		return nil, "", err
	}
	c.order.Supervisor, c.order.TraceLate = os.Getpid(), s.TraceLate
	c.order.Peaks, c.order.Pictures = s.Peaks, s.flag("artifacts") == "true"
	text, _ := json.Marshal(c.order) // nothing in it can fail
	path := filepath.Join(c.order.Folder, "order")

	cmd = exec.Command(s.binary, c.args[1:]...)
	cmd.Args[0] = c.args[0]
	cmd.Stdout, cmd.Stderr = c.stdout, c.stderr
	if len(c.order.Suspects) == 0 {
		cmd.Stdin = os.Stdin
	}
	cmd.Env = os.Environ()
	if s.TurnedCgoOn {
		cmd.Env = append(cmd.Env, "CGO_ENABLED=0") // for what the tests build
	}
	if s.isChecked() {
		cmd.Env = append(cmd.Env, orderVariable+"="+path)
	}
	return cmd, filepath.Join(c.order.Folder, journalName), os.WriteFile(path, text, 0o666)
}
