// Package simcuda is a stand-in for the CUDA driver and CUPTI, behind their C ABI.
// It has two devices, keeps memory, streams, pools and graphs, and runs no kernel.
//
// Linked into a Go program it defines none of the driver's symbols. Compiled with
// -DSIMCUDA_SHARED it is a libcuda.so.1 that exports them, along with SharedLookup.
//
// For gpumem's own tests, SIMCUDA_FAULT makes it misbehave: init, cupti-missing,
// cupti-taken, cupti-silent, cupti-old, cupti-new or no-injection. The functions
// simCuptiGiveUp and simCuptiGoSilent break CUPTI later on, and
// simGetDeviceProperties stands for the CUDA runtime's function.
//
// Other values make it as awkward as a real driver may be:
//
//   - lagging-frees: a pool counts what cuMemFree took back as used, until it is trimmed.
//   - slow-graphs: cuMemGetAddressRange does not know a graph's memory between a launch and a wait for the context.
//   - separate-devices: cuMemGetAddressRange does not know the memory of another device than the context's.
//   - fatal-handles: a query about a kernel or an array that has ended aborts the process.
package simcuda

// SharedLookup is the name of the lookup function that the shared library exports.
const SharedLookup = "gpumem_simcuda_lookup"
