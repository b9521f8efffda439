//go:build linux && cgo

package gpumemtest_test

import (
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

const lastWords = "gpumem: this crash or exit came after"

// dies is cudatest.Child for a process that never gives a result. It is not verbose, so no log shows unless it fails.
func dies(t *testing.T, env []string, says []string, body func(*testing.T, *cudatest.GPU)) {
	if os.Getenv("DIES") != "" {
		body(t, cudatest.Open(t))
		return
	}
	t.Parallel()
	w := want{Env: append(env, "DIES=1"), Flags: []string{"-test.v=false"}}
	output, err := cudatest.Command(t.Context(), t, w).CombinedOutput()
	equal(t, "whether it died", err != nil, true)
	equal(t, "how often it has last words", strings.Count(string(output), lastWords), 1)
	cudatest.Contains(t, string(output), says...)
}

func TestProcessThatDiesNamesTheRefusal(t *testing.T) {
	t.Parallel()
	inC := func(function string) func() {
		return func() { _, _, _ = cudatest.Must(cuda.Open("libc.so.6")).Invoke(function, 1) }
	}
	for name, die := range map[string]func(){
		"abort":                      inC("abort"),
		"exit in C":                  inC("exit"),
		"os.Exit":                    func() { os.Exit(1) },
		"a panic on a new goroutine": func() { go panic("out of memory"); time.Sleep(time.Minute) },
		"SIGKILL": func() {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			time.Sleep(time.Minute)
		},
	} {
		needs := func(g *cudatest.GPU) {
			fits(g, MiB)
			if !fits(g, 9*MiB) {
				die()
			}
		}
		t.Run("Headroom, "+name, func(t *testing.T) {
			says := []string{"Headroom(8 MiB) in " + t.Name() + " refused 9 MiB", "lastwords_test.go:"}
			dies(t, nil, says, func(t *testing.T, g *cudatest.GPU) {
				gpumemtest.Run(t, func() { needs(g) }, eightFree)
			})
		})
		t.Run("FailEachAlloc, "+name, func(t *testing.T) {
			says := []string{"FailEachAlloc in " + t.Name() + " failed allocation 2 of 2", "lastwords_test.go:"}
			dies(t, nil, says, func(t *testing.T, g *cudatest.GPU) { gpumemtest.FailEachAlloc(t, func() { needs(g) }) })
		})
	}
}

func TestEveryEntryPointHasLastWords(t *testing.T) {
	t.Parallel()
	panics := func(g *cudatest.GPU) func() {
		return func() { fits(g, 10*MiB); fits(g, 9*MiB); panic("out of memory") }
	}
	for name, body := range map[string]func(*testing.T, *cudatest.GPU){
		"Check": func(t *testing.T, g *cudatest.GPU) { gpumemtest.Check(t, eightFree); panics(g)() },
		"Run":   func(t *testing.T, g *cudatest.GPU) { gpumemtest.Run(t, panics(g), eightFree) },
		"Measure": func(t *testing.T, g *cudatest.GPU) {
			measure(t, func() { fits(g, 9*MiB); os.Exit(1) }, eightFree)
		},
		"CheckMain": func(_ *testing.T, g *cudatest.GPU) { panics(g)() },
		"in an older cleanup": func(t *testing.T, g *cudatest.GPU) {
			t.Cleanup(func() { os.Exit(1) })
			gpumemtest.Run(t, func() { fits(g, 9*MiB) }, eightFree)
		},
		"with its whole group": func(t *testing.T, g *cudatest.GPU) {
			cudatest.Must(0, syscall.Setpgid(0, 0))
			gpumemtest.Run(t, func() { fits(g, 9*MiB); _ = syscall.Kill(-os.Getpid(), syscall.SIGKILL) }, eightFree)
		},
		"after Run": func(t *testing.T, g *cudatest.GPU) {
			gpumemtest.Run(t, func() { fits(g, 10*MiB) }, eightFree)
			gpumemtest.Run(t, func() { fits(g, 9*MiB) }, eightFree)
			os.Exit(1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var env []string
			if name == "CheckMain" {
				env = []string{"SUITE_OPTIONS=headroom"}
			}
			dies(t, env, []string{"refused 9 MiB"}, body)
		})
	}
}

func TestProcessThatLivesHasNoLastWords(t *testing.T) {
	quiet := want{Status: "PASS", Omits: []string{lastWords}}
	inAdvance := quiet
	inAdvance.Says = []string{"in case the process dies of it", "refused 9 MiB"}
	refuse := func(t *testing.T, g *cudatest.GPU) { gpumemtest.Run(t, func() { fits(g, 9*MiB) }, eightFree) }
	children(t, map[string]scenario{
		"and no child left": {quiet, func(t *testing.T, g *cudatest.GPU) {
			t.Run("refused", func(t *testing.T) {
				refuse(t, g)
				measure(t, func() { fits(g, 9*MiB) }, eightFree)
				gpumemtest.FailEachAlloc(t, func() { fits(g, 1) })
				gpumemtest.FailEachAlloc(new(testing.T), func() { fits(g, 1) })
			})
			_, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
			equal[error](t, "the error of waiting for a child", err, syscall.ECHILD)
		}},
		"and can capture its output": {quiet, func(t *testing.T, g *cudatest.GPU) {
			r, w, _ := os.Pipe()
			stderr := cudatest.Must(syscall.Dup(2))
			cudatest.Must(0, syscall.Dup3(int(w.Fd()), 2, 0))
			refuse(t, g)
			cudatest.Must(0, syscall.Dup3(stderr, 2, 0))
			cudatest.Must(0, w.Close())
			equal(t, "what was captured", string(cudatest.Must(io.ReadAll(r))), "")
		}},
		"and can close a pipe of C's": {quiet, func(t *testing.T, g *cudatest.GPU) {
			var ends [2]int
			cudatest.Must(0, syscall.Pipe2(ends[:], syscall.O_NONBLOCK))
			const high = 500
			cudatest.Must(0, syscall.Dup3(ends[1], high, 0))
			refuse(t, g)
			cudatest.Must(0, errors.Join(syscall.Close(ends[1]), syscall.Close(high)))
			_, err := syscall.Read(ends[0], make([]byte, 1))
			equal(t, "the error at its end", err, nil)
		}},
		"though a test recovers and skips": {
			want{Status: "SKIP", Omits: []string{lastWords}},
			func(t *testing.T, g *cudatest.GPU) {
				defer func() { t.Skip(recover()) }()
				gpumemtest.Run(t, func() { fits(g, 9*MiB); panic("full") }, eightFree)
			},
		},
		"but a warning if Measure panics": {inAdvance, func(t *testing.T, g *cudatest.GPU) {
			defer func() { equal(t, "the panic", recover(), "full") }()
			measure(t, func() { fits(g, 9*MiB); panic("full") }, eightFree)
		}},
		"but a warning if nothing can watch it": {
			inAdvance,
			func(t *testing.T, g *cudatest.GPU) {
				cudatest.Must(0, os.Setenv("TMPDIR", "/no/such/folder"))
				refuse(t, g)
			},
		},
	})
}
