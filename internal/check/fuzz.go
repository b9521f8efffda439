package check

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/env"
	"github.com/gpumem/gpumem/internal/goruntime"
	"github.com/gpumem/gpumem/internal/outcome"
	"github.com/gpumem/gpumem/internal/render"
)

// Under -fuzz the inputs run in worker processes, whose output and exit status nobody reads.
// So each leaves its verdict in a file, for the same check in the process that started it.

const (
	fuzzMain, fuzzTarget     = "GPUMEM_FUZZ_MAIN", "GPUMEM_FUZZ_TARGET" // name the folders
	unfinished, failedSuffix = ".open", ".failed"
)

// ending is how a check of a whole process ends.
type ending struct {
	text   string
	failed bool
}

func isFuzzing() bool { return goruntime.TestFlag("test.fuzz") != "" }

// workerGraceEnds bounds the waits of a worker's last checks together. Go kills
// a worker that has not exited a second after it was told to, and its verdict is then lost.
var workerGraceEnds = sync.OnceValue(func() time.Time { return time.Now().Add(outcome.WorkerGrace) })

// grace returns how long the check may wait for late frees, from now.
func (c *Check) grace() time.Duration {
	if !c.plan.EndsWorker {
		return c.plan.Grace
	}
	c.outcome.GraceWasCut = c.plan.Grace > outcome.WorkerGrace
	return min(c.plan.Grace, time.Until(workerGraceEnds()))
}

// joinFuzzing returns the function that a check tells its ending. In a worker, that leaves it in the folder
// which the variable names. In the process that starts the workers, it returns the worst ending of all.
func joinFuzzing(variable string) func(ending) ending {
	dir := env.Get(variable)
	switch {
	case goruntime.IsFuzzWorker() && dir != "":
		file, err := os.CreateTemp(dir, "*"+unfinished)
		return func(e ending) ending {
			if err == nil && leave(file, e) == nil {
				return ending{}
			}
			return e // its file stays unfinished, which is a doubt
		}
	case isFuzzing():
		dir, err := os.MkdirTemp("", "gpumem")
		err = errors.Join(err, os.Setenv(variable, dir))
		return func(e ending) ending {
			defer os.RemoveAll(dir) //nolint:errcheck // it is only a temporary folder
			if os.Getenv(variable) != dir {
				err = errors.Join(err, errors.New("the workers may not have learnt of their folder"))
			}
			return worst(e, dir, err)
		}
	}
	return func(e ending) ending { return e }
}

func leave(file *os.File, e ending) error {
	name := file.Name() + ".done"
	if e.failed {
		name = file.Name() + failedSuffix
	}
	_, err := file.WriteString(e.text)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}

// worst returns the first failure among e and the workers' endings, or else a doubt. err is about their folder.
func worst(e ending, dir string, err error) ending {
	files, listErr := os.ReadDir(dir)
	lost := errors.Join(err, listErr) != nil
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		kind := filepath.Ext(file.Name())
		switch {
		case err != nil, kind == unfinished:
			lost = true
		case !e.failed && (kind == failedSuffix || e.text == ""):
			e = ending{string(text), kind == failedSuffix}
		}
	}
	if why := doubtAbout(assumptions{goruntime.FuzzWorkerFlag}); why != nil && !e.failed {
		return endingOf(render.Unavailable(why)) // no worker knew that it was one
	}
	if lost && !e.failed {
		return endingOf(render.Unavailable(doubt.Of(doubt.FuzzWorker)))
	}
	return e
}
