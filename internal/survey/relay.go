package survey

import (
	"io"
	"os"
	"regexp"
	"time"
)

// relay passes the run's output on as it comes.
// It holds back the last word, PASS or FAIL, which the verdict may change.
type relay struct {
	to   io.Writer
	held []byte

	in, out *os.File // the pipe
	copied  chan struct{}
}

// lastWord also takes the line on coverage, which comes after it. ^V marks a line for go test -json.
var lastWord = regexp.MustCompile(`(?m)^\x16?(PASS|FAIL)\n(coverage: .*\n)?\z`)

func startRelay(to io.Writer) (r *relay, err error) {
	r = &relay{to: to, copied: make(chan struct{})}
	r.out, r.in, err = os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		defer close(r.copied)
		_, _ = io.Copy(r, r.out) // finish may cut it off
	}()
	return r, nil
}

func (r *relay) Write(text []byte) (int, error) {
	all := append(r.held, text...) //nolint:gocritic // held is replaced below
	const longest = 4096           // of what is held; it spares the search most of the text
	from, end := max(len(all)-longest, 0), len(all)
	if match := lastWord.FindIndex(all[from:]); match != nil {
		end = from + match[0]
	}
	_, err := r.to.Write(all[:end])
	r.held = all[end:]
	return len(text), err
}

// finish is for when the run has exited. It waits for the processes that still have its output,
// for as long as a limit unless that is 0, and reports whether they all let go.
func (r *relay) finish(limit time.Duration) (isComplete bool) {
	_ = r.in.Close() // nothing was written to it here
	var timeUp <-chan time.Time
	if limit > 0 {
		timeUp = time.After(limit)
	}
	select {
	case <-r.copied:
		return true
	case <-timeUp:
	}
	_ = r.out.SetReadDeadline(time.Now()) // a pipe allows it
	<-r.copied

	// Only our own reader may have been slow. One read takes all that a pipe holds, and the next tells its end.
	rest := make([]byte, 1<<20)
	for range 2 {
		_ = r.out.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		n, err := r.out.Read(rest)
		_, _ = r.Write(rest[:n]) // there is nowhere to report that
		isComplete = err == io.EOF
	}
	return isComplete
}
