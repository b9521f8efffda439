// Package cuda finds, loads and calls NVIDIA's libraries, and reads their counters. It loads them
// at run time and calls their functions by name, so building gpumem needs none of their files.
//
//   - A [Library] is a set of C functions. All that we call take integers and pointers, so one C
//     function (call.c) calls any of them. [Out] stands for a result, and [Pins] lends Go memory to C.
//   - A [Driver] is libcuda, or the simulator. A call names its context, and leaves the thread's own as it was.
//     Inside a CUPTI callback the driver must not be called, so [Driver.OnHelper] has another thread do it.
//   - [CUPTI] is libcupti, which comes with a toolkit and not with the driver. [SearchCUPTI] says where it may be.
//   - [NVML] gives a [Monitor], which knows how much memory each process has on a device.
//   - A [Meter] reads a device's [Counters] from the driver and the monitor. [Meter.Read] is the one way
//     to them, and the sums that are made of them are methods of Counters.
//
// The files abi*.go declare the constants and structs that we use, and tests hold them against NVIDIA's.
// Without cgo or Linux the package compiles, loads nothing, and [Supported] says why.
package cuda
