// Package hook gets a driver call safely from CUPTI's callback into Go.
//
// A callback runs in the middle of the program's driver call, on whichever thread made it. Only a goroutine's
// ordinary call of C may come back into Go from there. Anywhere else that could crash or hang: on a native thread
// during package initialisation, in a thread's destructor, on a fiber, or beneath "#cgo nocallback". So the callback
// is C. It looks at its own stack, and then either calls the [Handler] or queues a copy of the [Event]. At exit,
// and in a forked child, it does nothing.
//
// This package knows no driver function by name. Package trace describes each as a [Function], and gives the
// events their meaning. Its package comment defines the words, and the protocols that these files implement:
//
//   - callback.c: a call's entry and return, thread modes, switches, and making an allocation fail
//   - stack.c and files.c: the C stack, and whether it may enter Go
//   - queue.c and copy.c: the queue, its questions, and lockstep
//   - gate.c: the gate and the launch lock
//   - quiet.c: the quiet moment
//   - ending.c: queries about handles that may have ended
//   - detail.c: callbacks that sleep
//   - tuning.h: what keeps the usual call short
//   - poolfiles.c and wrapper.c: the files of known libraries, and what takes the place of their pools' functions
//
// All state is the process's, since CUPTI allows one subscriber.
package hook
