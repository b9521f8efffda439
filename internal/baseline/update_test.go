package baseline

import (
	"fmt"
	"os"
	"testing"
	"time"
)

func recordNth(t testing.TB, u *Update, n int) {
	if err := u.Record(Check{Test: fmt.Sprint("Test", n), Nth: 1}, Figures{{Name: Peak}: int64(n)}); err != nil {
		t.Fatal(err)
	}
}

func stored(t *testing.T, u *Update) int {
	f, err := u.Read()
	if err != nil {
		t.Fatal(err)
	}
	return len(f)
}

func TestManyRecordsTakeFewWritesAndAllArrive(t *testing.T) {
	const records = 500
	u := &Update{Store: &Store{Dir: t.TempDir()}}
	writes := map[int]bool{} // by the records that each left in the file
	for n := 1; n <= records; n++ {
		recordNth(t, u, n)
		got := stored(t, u)
		writes[got] = true
		if got < n-n/16 || n <= 16 && got != n {
			t.Fatalf("after %d records the file has %d", n, got)
		}
	}
	if err := u.Flush(); err != nil || stored(t, u) != records || len(writes) > records/5 {
		t.Errorf("%d writes and a flush left %d records: %v", len(writes), stored(t, u), err)
	}
}

func TestRecordsOutliveAWriteThatFailed(t *testing.T) {
	u := &Update{Store: &Store{Dir: t.TempDir()}}
	if err := os.MkdirAll(u.path(), 0o777); err != nil {
		t.Fatal(err)
	}
	if u.Record(Check{Test: "TestFirst"}, Figures{{Name: Peak}: 1}) == nil || u.Flush() == nil {
		t.Error("a folder was taken for the file")
	}
	if err := os.Remove(u.path()); err != nil {
		t.Fatal(err)
	}
	if err := u.Flush(); err != nil || stored(t, u) != 1 {
		t.Errorf("the file has %d records: %v", stored(t, u), err)
	}
}

// BenchmarkRecords reports how much longer ten times the records take.
func BenchmarkRecords(b *testing.B) {
	timed := func(records int) time.Duration {
		u, start := &Update{Store: &Store{Dir: b.TempDir()}}, time.Now()
		for n := range records {
			recordNth(b, u, n)
		}
		if err := u.Flush(); err != nil {
			b.Fatal(err)
		}
		return time.Since(start)
	}
	var few, many time.Duration
	for b.Loop() {
		few, many = few+timed(1000), many+timed(10_000)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(many)/float64(few), "tenfold-x")
}
