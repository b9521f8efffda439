package probe

import (
	"reflect"

	"github.com/gpumem/gpumem/internal/cuda"
	"github.com/gpumem/gpumem/internal/doubt"
	"github.com/gpumem/gpumem/internal/outcome"
)

// Both metrics fit in one pass, so no kernel is replayed.
// Some chips have them under the second pair of names.
var metricNames = []struct{ read, written string }{
	{"dram__bytes_read.sum", "dram__bytes_write.sum"},
	{"dram__bytes_op_read.sum", "dram__bytes_op_write.sum"},
}

const metricCount = 2

// Profiler counts the kernels of one context.
type Profiler struct {
	cupti          cuda.CUPTI
	pins           cuda.Pins
	names          uintptr // the chosen metrics, as a C array
	host, profiler uintptr // CUPTI's objects, or 0
	data           uintptr // the buffer that the counters go to
	length         uint64  // of data
	err            error   // the first; later steps do nothing
}

// step calls a profiler function. CUPTI wants the size of its argument up to the end of the last field.
func step[T any](p *Profiler, name string, argument T) *T {
	if p.err == nil {
		t := reflect.TypeFor[T]()
		last := t.Field(t.NumField() - 1)
		cuda.At[cuda.Sized](&argument).Size = uint64(last.Offset + last.Type.Size())
		_, p.err = p.cupti.Call(name, cuda.Pin(&p.pins, &argument))
	}
	return &argument
}

// StartTraffic begins counting. The context must be idle and current.
func StartTraffic(cupti cuda.CUPTI, ctx cuda.Context, device int) (*Profiler, *doubt.Doubt) {
	if cupti.Symbol("cuptiRangeProfilerEnable") == 0 {
		return nil, doubt.Of(doubt.NoProfiler)
	}
	p := &Profiler{cupti: cupti}
	step(p, "cuptiProfilerInitialize", cuda.Sized{})
	chip := step(p, "cuptiDeviceGetChipName", cuda.ChipName{Device: uint64(device)}).Name
	p.chooseMetrics(chip)
	configLength := step(p, "cuptiProfilerHostGetConfigImageSize", cuda.HostConfigSize{Host: p.host}).Length
	config := cuda.PinSlice(&p.pins, make([]byte, configLength))
	step(p, "cuptiProfilerHostGetConfigImage", cuda.HostConfig{Host: p.host, Length: configLength, Config: config})

	p.profiler = step(p, "cuptiRangeProfilerEnable", cuda.RangeEnable{Context: ctx}).Profiler
	const ranges = outcome.MaxLogged + 1 // CUPTI drops the rest silently, so leave room to notice one too many
	p.length = step(p, "cuptiRangeProfilerGetCounterDataSize", cuda.RangeDataSize{
		Profiler: p.profiler, Names: p.names, Count: metricCount, Ranges: ranges, Nodes: ranges,
	}).Length
	p.data = cuda.PinSlice(&p.pins, make([]byte, p.length))
	step(p, "cuptiRangeProfilerCounterDataImageInitialize",
		cuda.RangeData{Profiler: p.profiler, Length: p.length, Data: p.data})
	step(p, "cuptiRangeProfilerSetConfig", cuda.RangeConfig{
		Profiler: p.profiler, ConfigLength: configLength, Config: config, DataLength: p.length, Data: p.data,
		Range: cuda.RangePerKernel, Replay: cuda.ReplayOnlyByUser, Ranges: ranges, Levels: 1, MinLevel: 1, Level: 1,
	})
	step(p, "cuptiRangeProfilerStart", cuda.RangeSwitch{Profiler: p.profiler})
	if err := p.err; err != nil {
		p.close()
		return nil, explain(err)
	}
	return p, nil
}

// chooseMetrics takes the first pair of names that the chip has.
func (p *Profiler) chooseMetrics(chip uintptr) {
	for i, names := range metricNames {
		p.host = step(p, "cuptiProfilerHostInitialize", cuda.HostOpen{Type: cuda.RangeProfiler, Chip: chip}).Host
		if p.err != nil {
			return
		}
		p.names = cuda.PinSlice(&p.pins, []uintptr{p.pins.String(names.read), p.pins.String(names.written)})
		step(p, "cuptiProfilerHostConfigAddMetrics", cuda.HostMetrics{Host: p.host, Names: p.names, Count: metricCount})
		isLast := i == len(metricNames)-1
		if p.err == nil || isLast {
			return
		}
		p.err = nil
		step(p, "cuptiProfilerHostDeinitialize", cuda.HostClose{Host: p.host})
	}
}

// Stop ends counting and, if wanted, returns the traffic of each launch in order.
// The context must be idle and current.
func (p *Profiler) Stop(wanted bool) (launches []outcome.DRAM, why *doubt.Doubt) {
	defer p.close()
	complete := step(p, "cuptiRangeProfilerStop", cuda.RangeStop{Profiler: p.profiler}).Complete
	step(p, "cuptiRangeProfilerDecodeData", cuda.RangeDecode{Profiler: p.profiler})
	ranges := step(p, "cuptiRangeProfilerGetCounterDataInfo", cuda.RangeCount{Data: p.data, Length: p.length}).Ranges
	if p.err == nil && complete == 0 && ranges > 0 {
		return nil, doubt.Of(doubt.NotOnePass)
	}
	values := make([]float64, metricCount)
	for i := uint64(0); wanted && i < ranges; i++ {
		step(p, "cuptiProfilerHostEvaluateToGpuValues", cuda.HostEvaluate{
			Host: p.host, Data: p.data, Length: p.length, Range: i,
			Names: p.names, Count: uint64(len(values)), Values: cuda.PinSlice(&p.pins, values),
		})
		read, written := values[0], values[1]
		hasValues := read >= 0 && written >= 0 // false for NaN
		if !hasValues {
			return nil, doubt.Of(doubt.NoValue)
		}
		launches = append(launches, outcome.DRAM{Read: int64(read), Written: int64(written)})
	}
	if p.err != nil {
		return nil, explain(p.err)
	}
	return launches, nil
}

// Abandon lets go of a profiler whose context has ended.
func (p *Profiler) Abandon() {
	p.profiler = 0
	p.close()
}

// close clears the error before each step, so that none is left out.
func (p *Profiler) close() {
	p.err = nil
	if p.profiler != 0 {
		step(p, "cuptiRangeProfilerDisable", cuda.RangeSwitch{Profiler: p.profiler})
	}
	p.err = nil
	if p.host != 0 {
		step(p, "cuptiProfilerHostDeinitialize", cuda.HostClose{Host: p.host})
	}
	p.pins.Release()
}

// explain picks the cause whose fix suits an error of the profiler's.
func explain(err error) *doubt.Doubt {
	switch cuda.Code(err) {
	case cuda.CUPTINoPrivilege, cuda.CUPTINoVirtualPrivilege:
		return doubt.If(doubt.NoPrivilege, err)
	case cuda.CUPTIHardwareBusy:
		return doubt.If(doubt.ProfilerBusy, err)
	}
	return doubt.If(doubt.ProfilerFailed, err)
}
