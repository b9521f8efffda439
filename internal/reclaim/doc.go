// Package reclaim gets back the memory that a program has let go of but not yet freed.
//
// # Words
//
//   - The ladder is the steps that do so, cheapest first: wait for the device, run the user's hooks, collect
//     garbage, run the hooks again, and trim the driver's pools. To climb it is to take them in turn.
//   - A goal says whether anything is left to get back.
//   - A round is one garbage collection, and the wait for the finalizers that it queues. Cleanups count as
//     finalizers here. A round is idle if it frees nothing, and quiet if it queues no finalizer.
//   - A late free is one that a goroutine makes after the block has returned. Grace is the time allowed for it.
//
// # Invariants
//
//   - A climb ends as soon as nothing is left, so a clean check pays for no collection.
//   - Every wait for finalizers has a bound. Giving up on them is a doubt, since they may yet free something.
//   - A panic in a function of the user's is an error of the check's, and does not end the process.
package reclaim
