package baseline

import "testing"

func TestReadSeesWhatAnotherWriterChanged(t *testing.T) {
	dir := t.TempDir()
	reader, writer := &Store{Dir: dir}, &Store{Dir: dir}
	check, peak := Check{Test: "TestA", Nth: 1}, Key{Name: Peak}
	for _, want := range []int64{1, 20, 300} {
		must(0, writer.Change(func(f File) { f[check] = Figures{peak: want} }))
		if got := must(reader.Read())[check][peak]; got != want {
			t.Errorf("the peak is %d, want %d", got, want)
		}
	}
}
