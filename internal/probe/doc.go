// Package probe measures two things that no driver call shows: the in-kernel heap and DRAM traffic.
//
// The in-kernel heap is where a kernel's malloc and new get memory, and CUDA does not say how much of it is free.
// So a kernel of ours takes all that it can, counts that, and gives it back. The count is the heap's room,
// and a leak is less room after a block than before it (heap.go, heap_compare.go).
//
// Traffic is the bytes that move between a device's cache and its memory. CUPTI's range profiler reads
// them from hardware counters, in one range for each launch. A range does not name its kernel here: it goes to
// the launch that has its place in the order (traffic.go, traffic_attribute.go).
//
// # Invariants
//
//   - A reading leaves the heap's room as it was, and no kernel of the user's is ever run again.
//   - Both figures are a whole context's. If another test may have had a part in one, it is a doubt.
//   - Both need a GPU, since the simulator runs no kernel. Judging the readings needs none.
package probe
