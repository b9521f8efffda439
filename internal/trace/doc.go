// Package trace follows the CUDA driver's calls, and tells the ledger what each has done.
//
// CUPTI calls back at every driver function that we ask for. Package hook gets that callback safely into Go. This
// package is the model of the driver above it, in pure Go: it knows that a free ends an allocation, that a captured
// copy counts at each launch of its graph, and that virtual memory lives until its last mapping goes. A model can
// be wrong, so the driver is asked to confirm each leak, and its own counts are compared before each pass.
//
// # Words
//
//   - A row of the table describes a driver function: its action, which it shares with the functions that behave
//     alike, and the role of each parameter that we read.
//   - An event is what a callback reports: the return of a call, a question, or a notice. A question comes before
//     an allocation, and asks whether it is to fail. Under Headroom one also comes before a free, and after a
//     call that tells how much memory there is. A notice is about a context, a module, or CUPTI itself.
//   - A tick orders calls. A release has the tick of its entry, and any other call that of its return.
//   - A step is work on a stream. It counts at once, or at each launch of the graph that captured it.
//   - A detail is a launch or a copy, which many checks do not need.
//   - A query is a driver call of ours about an event's handles. It is made on the helper thread of package cuda.
//   - A visit is our use of the driver in one of the program's contexts, outside any callback.
//   - An audit is the driver's counts of pool and graph memory beside the ledger's.
//   - A hook is a function pointer of a known library's pool that points to a wrapper of ours. Its events, about
//     blocks, come the same way as the driver's.
//
// # Invariants
//
//   - The locks are taken in this order: hook's for the queue, Tracer.sampling or Tracer.hooking, Tracer.mu,
//     the ledger's. No driver call is made under the last two.
//   - Tracer.Handle and all beneath it run inside the program's driver call, on many threads at once. They call
//     the driver only through the helper thread, never visit or catch up, and let no panic out.
//   - A queued event is handled on any goroutine, after its call has returned. It has no Go stack, and
//     only the memory that pointers.go lists.
//   - Events can arrive out of order, and the driver reuses a handle at once. So what
//     is kept under a handle has the tick of its birth, and an older release leaves it alone.
//   - A call from a known site allocates no Go memory, unless it makes something that the model keeps.
//   - A wait for something that may itself wait for a kernel is bounded, because that kernel may be waiting for
//     this thread. The waits for Go to finish with queued events have no bound.
//
// # Protocols between C and Go
//
// The queue protects threads that must not enter Go. Such a thread copies its event and goes on. Go catches up before
// it handles any later call and before it reads any figure, and a thread of hook's has it do so every 2,048 events.
// Past 256 MiB the queue drops all events, and no check can be measured any more. A thread that has a question waits
// for the answer. If Go has not begun on it within about 0.5 s the call goes ahead, and FailEachAlloc or Headroom
// has a doubt.
//
// The gate protects a visit from a context or a pool that ends under it, and a capture from a visit's wait, which
// would break it. The calls that end or begin those wait for the visits, and new visits wait for those calls, each
// for 10 s. Past that the program's call goes ahead, and a visit is left out with the doubt Busy.
//
// The launch lock makes the log of launches show the order in which they reach the driver, and keeps them away from
// a probe. While a check keeps such a log, each launch holds the lock from entry to return, and so does a pause.
// Each waits for 10 s. Past that a launch goes ahead without it, and a pause is left out with the doubt Busy.
//
// The quiet moment keeps an audit from seeing a call that has reached the driver's count and not the ledger's. The
// audit waits for the calls that move pools to return, and new ones wait for the audit, each for about 0.1 s. Past
// that both go ahead, and the audit is compared with no other. Audits take turns, waiting 10 s at most, so
// that the calls which one has held up can go before the next.
//
// Counting endings keeps dead handles from the driver, which may crash on one. Each call that ends a context, a
// module or an array is counted at its entry. A query about a queued event is made only if the count has not moved
// since, and such a call waits about 2 s for the queries under way, then goes ahead. A query that is not made leaves
// its answer unknown. To make that rare, a goroutine catches up before it ends anything.
//
// Sleeping callbacks protect the program's speed. The callback of a detail switches itself off if no switch needs it,
// once 64 details have passed since a check opened. Raising a switch or opening a check wakes them all, and waits only
// for one that is just going to sleep. A check that one has slept through takes every context to be its own.
//
// Lockstep protects MaxFootprint, which reads the process's memory after each call. A thread that queues a call waits
// until the queue is empty, for about 5 ms. Past that it goes on, and a spike that its next call ends can be missed.
//
// Announcing hooks a library in time. The first stack on which its file appears asks a question, so that its thread goes
// on only once the hooks are in place. If Go cannot take that up, the next check hooks it, and its slabs make a doubt.
//
// A thread's mode keeps our own driver calls out of the trace. It is set for the length of one function, on a
// goroutine that is locked to its thread meanwhile. Nobody waits for it.
//
// # Where to start
//
// table.go lists the functions, handle.go takes each event to its action, and watch.go opens and closes a check.
// hooks.go and blocks.go are about the pools of libraries, and inject.go and room.go make allocations fail.
package trace
