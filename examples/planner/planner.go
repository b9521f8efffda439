// Package planner decides how many of a model's layers go on the GPU. The rest would run on the CPU.
// On a large card every layer fits, and a wrong estimate never shows. Its tests make the card smaller.
package planner

import "errors"

// Device is what the planner needs of a CUDA binding.
type Device interface {
	Available() (bytes int64, err error) // as cuMemGetInfo or cudaMemGetInfo says
	Alloc(bytes int64) (free func() error, err error)
}

// Model is the sizes of a model. Scratch is needed once, if any layer is on the GPU.
type Model struct{ Layers, LayerBytes, ScratchBytes int64 }

// A Planner returns how many layers to offload.
type Planner func(m Model, available int64) (layers int64)

// Careful leaves room for the scratch.
func Careful(m Model, available int64) int64 {
	return min(max(available-m.ScratchBytes, 0)/m.LayerBytes, m.Layers)
}

// Hasty is its faulty twin, which forgets the scratch.
func Hasty(m Model, available int64) int64 { return min(available/m.LayerBytes, m.Layers) }

// Loaded is a model that is ready to run.
type Loaded struct {
	Offloaded int64
	buffers   []func() error
}

// Load offloads as many layers as the planner says.
func Load(d Device, m Model, plan Planner) (*Loaded, error) {
	available, err := d.Available()
	if err != nil {
		return nil, err
	}
	l := &Loaded{Offloaded: plan(m, available)}
	if err := l.allocate(d, m); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Loaded) allocate(d Device, m Model) error {
	if l.Offloaded == 0 {
		return nil
	}
	for range l.Offloaded {
		layer, err := d.Alloc(m.LayerBytes)
		if err != nil {
			return err
		}
		l.buffers = append(l.buffers, layer)
	}
	scratch, err := d.Alloc(m.ScratchBytes)
	if err != nil {
		return err
	}
	l.buffers = append(l.buffers, scratch)
	return nil
}

// Close frees the model's memory.
func (l *Loaded) Close() (err error) {
	for _, free := range l.buffers {
		err = errors.Join(err, free())
	}
	l.buffers = nil
	return err
}
