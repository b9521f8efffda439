package ledger

const (
	maxSpans = 512
	maxMarks = 64
)

// Timeline is a scope's live bytes after each allocation and free. It stays small by
// merging neighbours, and never loses a highest or lowest value.
type Timeline struct {
	Events int
	Stride int // events in each span; the last may have fewer
	Spans  []Span
	Marks  []Mark // the starts of runs, or of evenly spaced ones

	markEvery int
}

// Span is the live bytes over consecutive events.
type Span struct{ Low, High, Last int64 }

// Mark is the number of events before a run.
type Mark struct{ Run, Event int }

func (t *Timeline) reserve() { t.Spans, t.Stride = make([]Span, 0, maxSpans), 1 }

func (t *Timeline) add(live int64) {
	startsSpan := t.Events&(t.Stride-1) == 0 // Stride is a power of two
	if !startsSpan {
		last := &t.Spans[len(t.Spans)-1]
		*last = last.then(Span{live, live, live})
	} else {
		if len(t.Spans) == maxSpans {
			for i := range maxSpans / 2 {
				t.Spans[i] = t.Spans[2*i].then(t.Spans[2*i+1])
			}
			t.Spans, t.Stride = t.Spans[:maxSpans/2], 2*t.Stride
		}
		t.Spans = append(t.Spans, Span{live, live, live})
	}
	t.Events++
}

func (s Span) then(next Span) Span {
	return Span{min(s.Low, next.Low), max(s.High, next.High), next.Last}
}

func (t *Timeline) markRun(run int) {
	t.markEvery = max(t.markEvery, 1)
	if (run-1)%t.markEvery != 0 {
		return
	}
	if len(t.Marks) == maxMarks {
		for i := range maxMarks / 2 {
			t.Marks[i] = t.Marks[2*i]
		}
		t.Marks, t.markEvery = t.Marks[:maxMarks/2], 2*t.markEvery
	}
	t.Marks = append(t.Marks, Mark{run, t.Events})
}
