package gpumemtest_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const (
	KiB = gpumemtest.KiB
	MiB = gpumemtest.MiB
	GiB = gpumemtest.GiB
)

type (
	options = []gpumemtest.Option
	want    = cudatest.Want
)

func TestMain(m *testing.M) {
	cudatest.Prepare()
	if opts, ok := suiteOptions[os.Getenv("SUITE_OPTIONS")]; ok {
		gpumemtest.CheckMain(m, opts...)
	}
	os.Exit(m.Run())
}

// measure is Measure for a block that must be measurable, and has no late frees.
func measure(t testing.TB, f func(), opts ...gpumemtest.Option) gpumemtest.Report {
	t.Helper()
	r, err := gpumemtest.Measure(f, append(options{gpumemtest.Grace(0)}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func passes(t testing.TB, r gpumemtest.Report) {
	t.Helper()
	if err := r.Err(); err != nil {
		t.Errorf("a false alarm:\n%v", err)
	}
}

func fails(t testing.TB, r gpumemtest.Report, says ...string) {
	t.Helper()
	if r.Err() == nil {
		t.Errorf("a false pass: %+v", r)
		return
	}
	cudatest.Contains(t, r.Err().Error(), says...)
}

func notes(t testing.TB, r gpumemtest.Report, says ...string) {
	t.Helper()
	cudatest.Contains(t, strings.Join(r.Notes, "\n"), says...)
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// nextLine returns the caller's next line as a report shows it.
func nextLine() string {
	_, file, line, _ := runtime.Caller(1)
	return fmt.Sprintf("%s:%d", file[strings.LastIndexByte(file, '/')+1:], line+1)
}

// worker is a goroutine that is older than the checks that use it.
func worker(t testing.TB) (do func(func())) {
	jobs, done := make(chan func()), make(chan struct{})
	go func() {
		for job := range jobs {
			job()
			done <- struct{}{}
		}
	}()
	t.Cleanup(func() { close(jobs) })
	return func(job func()) {
		jobs <- job
		<-done
	}
}

// sharedWorker takes jobs from several goroutines.
func sharedWorker(t testing.TB) func(func()) {
	var turn sync.Mutex
	do := worker(t)
	return func(job func()) {
		turn.Lock()
		defer turn.Unlock()
		do(job)
	}
}

// abandon allocates memory that only a finalizer will free.
func abandon(g *cudatest.GPU, bytes uintptr) {
	type tensor struct {
		address uintptr
		_       *int // so that it is no tiny object, whose finalizer may never run
	}
	runtime.SetFinalizer(&tensor{address: g.Alloc(bytes)}, func(t *tensor) { g.Free(t.address) })
}

func omits(t testing.TB, r gpumemtest.Report, text string) {
	t.Helper()
	if all := strings.Join(r.Notes, "\n"); strings.Contains(all, text) {
		t.Errorf("%q is among the notes:\n%s", text, all)
	}
}
