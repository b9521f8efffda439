package survey

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gpumem/gpumem/internal/render"
)

// supervisor runs one package's test binary, repeats its suspects, and judges.
type supervisor struct {
	settings
	binary string
	args   []string // with the name that it goes by
	folder string   // for its children's orders and journals

	signals     chan os.Signal
	interrupted bool
	runTook     time.Duration
}

// SuperviseVerb is the word with which go test starts the command's own binary, as its -exec.
const SuperviseVerb = "supervise"

// Supervise takes the settings, and then what go test would have run. It returns the exit status for go test.
func Supervise(args []string) int {
	if len(args) < 2 {
		return complain(errors.New(SuperviseVerb + " is for the command's own use; run go tool gpumem test"))
	}
	return supervise(args[0], args[1], args[1:])
}

// superviseSelf is for a binary that was built with -c.
func superviseSelf() int {
	binary, err := os.Executable()
	if err != nil {
		return complain(err)
	}
	return supervise(compiled, binary, os.Args)
}

func complain(err error) int {
	fmt.Fprintln(os.Stderr, "gpumem:", err)
	return misuse
}

func supervise(encoded, binary string, args []string) int {
	runtime.LockOSThread() // see startChild
	s := &supervisor{binary: binary, args: slices.Clone(args), signals: make(chan os.Signal, 1)}
	var err error
	s.settings, err = decodeSettings(encoded)
	if err != nil {
		return complain(err)
	}
	signal.Notify(s.signals, append(stopSignals(), syscall.SIGQUIT)...)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // so that a closed pipe lets us clean up
	s.folder, err = makeFolder(string(s.Results))
	if err != nil {
		return complain(err)
	}
	defer os.RemoveAll(s.folder) //nolint:errcheck // it is only a temporary folder
	status, err := s.survey()
	if err != nil {
		return complain(err)
	}
	return status
}

// isAlone reports whether there is no command, and so no go test either.
func (s *supervisor) isAlone() bool { return s.Results == "" }

func (s *supervisor) isChecked() bool { return !slices.Contains(s.Unchecked, render.PackageDir) }

func (s *supervisor) survey() (status int, err error) {
	run, lastWords, err := s.runTests()
	if err != nil {
		return 0, err
	}
	var results []result
	if s.isChecked() && s.flag("list") == "" && !s.interrupted {
		results = s.judgePackage(run)
	}
	if s.interrupted {
		fmt.Print(lastWords)
		return interrupted, nil
	}
	failed := s.tell(results, run, lastWords)

	if !s.isAlone() {
		if failed || !run.succeeded() {
			status = findings
		}
		return status, s.Results.put(results)
	}
	if s.flag("list") != "" || !anyBegan(run.events) && run.Exited() && !run.succeeded() {
		return run.ExitStatus(), nil // as after a bad flag
	}
	fmt.Println("\n" + summary(results))
	return statusOf(results, !run.succeeded()), nil
}

// runTests is the user's run.
// Under go test it keeps the two limits that go test would have, had it been told the timeout.
func (s *supervisor) runTests() (run exit, lastWords string, err error) {
	began := time.Now()
	defer func() { s.runTook = time.Since(began) }()
	c := child{args: s.args, stdout: os.Stdout, stderr: os.Stderr, stop: syscall.SIGQUIT}
	if s.isAlone() {
		run, err = s.run(c)
		return run, "", err
	}
	var outputLimit time.Duration
	if i := slices.Index(c.args, "-test.timeout=0s"); i >= 0 && s.Timeout > 0 {
		c.args[i] = fmt.Sprint("-test.timeout=", s.Timeout)
		outputLimit = max(s.Timeout/10, 5*time.Second)
		if s.flag("bench")+s.flag("fuzz") == "" {
			c.limit = s.Timeout + max(outputLimit, time.Minute)
		}
	}
	output, err := startRelay(os.Stdout)
	if err != nil {
		return run, "", err
	}
	c.stdout, c.stderr = output.in, output.in
	run, err = s.run(c)
	if s.Streams {
		outputLimit = time.Second
	}
	isComplete := output.finish(outputLimit)
	run.outputWasCut = !isComplete && !s.Streams
	return run, string(output.held), err
}

// tell fails the package as its test binary would have, if a result says so. It reports whether one does.
func (s *supervisor) tell(results []result, run exit, lastWords string) (failed bool) {
	marker := "" // of a line that go test -json reads
	if s.flag("v") == "test2json" {
		marker = "\x16"
	}
	for _, r := range results {
		failed = failed || r.fails()
		report := "    " + strings.ReplaceAll(r.report, "\n", "\n        ")
		verdict := fmt.Sprintf("%s--- FAIL: %s (%.2fs)", marker, r.Test, r.took.Seconds())
		switch {
		case r.report == "":
		case r.Test == "":
			fmt.Println(r.report)
		case s.flag("v") == "" || s.flag("v") == "false":
			fmt.Printf("%s\n%s\n", verdict, report)
		default: // what reads this output expects each result to have a start
			fmt.Printf("%s=== RUN   %s\n%s\n%s\n", marker, r.Test, report, verdict)
		}
	}
	if run.outputWasCut {
		fmt.Println("*** Test I/O incomplete: a process that the tests started still has their output open.")
	}
	failed = failed || run.outputWasCut
	switch {
	case failed && lastWords != "":
		fmt.Print(strings.Replace(lastWords, "PASS", "FAIL", 1))
	case failed && run.succeeded():
		fmt.Println(marker + "FAIL")
	default:
		fmt.Print(lastWords)
	}
	return failed
}

// flag returns the last value of one of package testing's flags, such as "run", or "".
func (s *supervisor) flag(name string) (value string) {
	for f := range testFlags(s.args[1:]) {
		if f.name == name {
			value = f.value
		}
	}
	return value
}
