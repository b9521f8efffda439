package survey

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpumem/gpumem/internal/env"
)

// Command is go tool gpumem test. It returns the exit status, and flag.ErrHelp if the arguments ask for help.
func Command(args []string) (status int, err error) {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that a closed pipe lets us clean up
	defer func() {
		if ctx.Err() != nil {
			status, err = interrupted, errors.New("interrupted")
		}
	}()

	c, goenv, err := readCommandLine(ctx, args)
	if errors.Is(err, flag.ErrHelp) {
		return clean, err
	} else if err != nil {
		return misuse, err
	}
	dir, err := makeFolder("")
	if err != nil {
		return misuse, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it is only a temporary folder
	if err := prepare(ctx, c, goenv, dir); err != nil {
		return misuse, err
	}
	return conclude(ctx, c, goTest(ctx, c), resultFolder(dir))
}

// stopSignals leaves a hang-up ignored under nohup.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// goEnv is some of go's settings.
type goEnv struct {
	GOFLAGS, GOMODCACHE, CC string
	CgoEnabled              string `json:"CGO_ENABLED"`
}

// readCommandLine also acts on -C.
func readCommandLine(ctx context.Context, args []string) (c *command, goenv goEnv, err error) {
	c, err = parse(args)
	if err != nil {
		return nil, goenv, err
	}
	if c.is("h") || c.is("help") {
		return nil, goenv, flag.ErrHelp
	}
	if _, err := env.Read(); err != nil {
		return nil, goenv, err
	}
	if dir := c.values["C"]; dir != "" {
		if err := os.Chdir(dir); err != nil {
			return nil, goenv, err
		}
	}
	text, err := goOutput(ctx, "env", "-json", "GOFLAGS", "GOMODCACHE", "CC", "CGO_ENABLED")
	if err = cmp.Or(err, json.Unmarshal(text, &goenv)); err != nil {
		return nil, goenv, err
	}
	c, err = parse(append(fromGOFLAGS(goenv.GOFLAGS), args...))
	return c, goenv, err
}

// prepare writes the overlay into a folder, and adds the flags that give each test binary a supervisor.
func prepare(ctx context.Context, c *command, goenv goEnv, dir string) error {
	s, err := c.settings()
	if err != nil {
		return err
	}
	turnedCgoOn, err := turnCgoOn(goenv)
	if err != nil {
		return err
	}
	o, err := newOverlay(dir, c.values["overlay"])
	if err != nil {
		return err
	}
	b, err := listBuild(ctx, c, o)
	if err != nil {
		return err
	}
	if warning := b.puregoWarning(); warning != "" {
		fmt.Fprintln(os.Stderr, "gpumem:", warning)
	}
	if turnedCgoOn {
		fmt.Fprintln(os.Stderr, "gpumem: cgo was off, and measuring needs it,",
			"so these tests are built with CGO_ENABLED=1")
	}
	if err := b.addHooks(&s, goenv.GOMODCACHE); err != nil {
		return err
	}
	path, err := o.write()
	if err != nil {
		return err
	}
	c.flags = append(c.flags, "-overlay="+path)
	if c.is("c") || c.values["o"] != "" {
		c.addLinkerFlag("-X=" + thisPackage + ".compiled=" + s.encode())
	} else {
		c.addLinkerFlag("-compressdwarf=false") // compressing is half of the link, and nobody keeps this binary
	}
	if c.is("c") {
		return nil
	}
	s.Streams = !c.is("json") && (len(c.packages) == 0 || c.values["bench"]+c.values["fuzz"] != "")
	s.Results, s.TurnedCgoOn = resultFolder(dir), turnedCgoOn
	tool, err := os.Executable()
	wrapper := strings.Join([]string{quoted(tool), SuperviseVerb, s.encode(), c.values["exec"]}, " ")
	c.flags = append(c.flags, "-timeout=0s", "-exec="+wrapper)
	return err
}

// quoted is for a list of words in one of go's flags, which has no escapes.
func quoted(word string) string {
	if strings.Contains(word, "'") {
		return `"` + word + `"`
	}
	return "'" + word + "'"
}

// conclude takes go test's status, prints the summary, and returns the command's.
func conclude(ctx context.Context, c *command, status int, folder resultFolder) (int, error) {
	results, err := folder.all()
	runsTests := !c.is("c") && !c.is("n") && c.values["list"] == ""
	switch {
	case err != nil:
		return misuse, err
	case !runsTests && status != clean, status == misuse && len(results) == 0:
		return misuse, nil
	case !runsTests, ctx.Err() != nil:
		return status, nil
	}
	own := os.Stdout
	if c.is("json") {
		own = os.Stderr
	}
	_, _ = fmt.Fprintln(own, "\n"+summary(results))
	if status == misuse {
		return misuse, nil
	}
	return statusOf(results, status != clean), nil
}

// buildWatch passes go test's output on, and notices a package that did not build, for which go test has no status.
type buildWatch struct {
	tail   []byte
	failed bool
}

func (w *buildWatch) Write(text []byte) (int, error) {
	w.tail = append(w.tail[max(len(w.tail)-32, 0):], text...)
	for _, mark := range []string{" [build failed]", " [setup failed]"} {
		w.failed = w.failed || bytes.Contains(w.tail, []byte(mark))
	}
	return os.Stdout.Write(text)
}

func goTest(ctx context.Context, c *command) (status int) {
	var watch buildWatch
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{"test"}, c.flags, c.packages, c.rest)...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &watch, os.Stderr, 5*time.Second
	if c.is("update") {
		cmd.Env = append(os.Environ(), "GPUMEM_UPDATE=1")
	}
	interruptAsGroup(cmd)
	switch err := cmd.Run(); {
	case cmd.ProcessState == nil:
		fmt.Fprintln(os.Stderr, "gpumem:", err)
		return misuse
	case cmd.ProcessState.Success():
		return clean
	case watch.failed, cmd.ProcessState.ExitCode() != 1:
		return misuse
	}
	return findings
}
