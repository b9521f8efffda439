// Package service is an HTTP service whose requests share a pool of GPU workers.
// Its one concession to tests is pprof.Do, which also labels its CPU profiles.
package service

import (
	"context"
	"net/http"
	"runtime/pprof"

	"github.com/gpumem/gpumem/cudaglue"
)

type job struct {
	ctx  context.Context
	keep bool
	done chan error
}

// Service answers /predict. It has a bug: with ?trace=1 it keeps its scratch memory.
type Service struct{ jobs chan job }

// New starts the workers.
func New(gpu *cudaglue.Context, workers int) *Service {
	s := &Service{make(chan job)}
	for range workers {
		go func() {
			for j := range s.jobs {
				pprof.Do(j.ctx, pprof.Labels("op", "predict"), func(context.Context) { j.done <- predict(gpu, j.keep) })
			}
		}()
	}
	return s
}

// Close ends the workers.
func (s *Service) Close() { close(s.jobs) }

func predict(gpu *cudaglue.Context, keep bool) error {
	scratch, err := gpu.Alloc(1 << 20)
	if err != nil || keep {
		return err
	}
	return gpu.Free(scratch)
}

func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	j := job{r.Context(), r.URL.Query().Has("trace"), make(chan error)}
	s.jobs <- j
	if err := <-j.done; err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
