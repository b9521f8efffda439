package service

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gpumem/gpumem/cudaglue"
	"github.com/gpumem/gpumem/gpumemtest"
	"github.com/gpumem/gpumem/internal/suite/cudatest"
)

func predictOver(t *testing.T, shared *Service, query string) {
	// Each test has its own listener, whose requests carry that test's context to the shared workers.
	ctx, server := gpumemtest.Context(t), httptest.NewUnstartedServer(shared)
	server.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	server.Start()
	defer server.Close()
	for range 20 {
		response, err := server.Client().Get(server.URL + "/predict" + query)
		if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK {
			t.Fatal(response, err)
		}
	}
}

func requests(t *testing.T) {
	shared := New(cudaglue.ForTest(t), 2)
	t.Cleanup(shared.Close)
	for name, query := range map[string]string{"plain": "", "again": "", "traced": "?trace=1"} {
		t.Run(name, func(t *testing.T) {
			gpumemtest.Check(t)
			t.Parallel()
			predictOver(t, shared, query)
		})
	}
}

// One of the requests' tests is meant to fail, so they run in a child process.
func TestExactlyTheLeakingTestFails(t *testing.T) {
	says := []string{
		"PASS: " + t.Name() + "/plain", "PASS: " + t.Name() + "/again", "FAIL: " + t.Name() + "/traced",
		"leaked 20 MiB in 20 allocations", "service.predict",
	}
	want := cudatest.Want{Flags: []string{"-test.parallel=3"}, Status: "FAIL", Then: cudatest.Show, Says: says}
	cudatest.Child(t, want, requests)
}
