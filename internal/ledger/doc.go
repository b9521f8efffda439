// Package ledger records which GPU resources are alive, and whose they are.
//
// A source tells it of each allocation and free. It keeps an entry for each live resource and charges
// that to the checks that were open around the call. When a check closes, it gets its figures and all
// that is still alive, with the facts about each. The ledger only records: package verdict decides what is a
// leak, and package render words it. It knows nothing of CUDA's ABI, and imports no C.
//
// # Words
//
//   - An entry is one live resource: memory, or a handle such as a stream. A free settles it.
//   - A scope is the ledger's record of one check. Scopes form a tree, as checks nest. Its root is always
//     there, and is open only under CheckMain.
//   - An event is charged to one scope and counts for all those around it, too.
//   - A goroutine's home is the scope that it opened, was started in, or was told to work for.
//   - A stray is work that is charged to a scope which is not its goroutine's home, such as an older worker's.
//   - Work is shared if any of several tests may have asked for it. It is counted once, in a group for its
//     goroutine, and each scope works out at its end which groups bear on it.
//   - A holding is the entries of one kind from one site, added up for a report.
//   - A slab is memory that a library's pool hands out in blocks. Slabs, what a known library keeps
//     for itself, and lazily loaded code are overhead: they are in no figure, but their growth is recorded.
//   - A layer is a pool whose blocks are entries: a user's, or a known library's that the trace has hooked.
//   - A room is the smaller card that a scope sees under Headroom.
//   - Turnover is the entries that one measured run made and a later one freed.
//
// Two counters order things. A tick comes from the trace and orders driver calls, which can reach
// the ledger out of order. The clock is the ledger's own, and orders what it has been told.
//
// # Invariants
//
//   - One lock guards everything. Nothing that can block or stop the world runs under it: no driver call,
//     no traceback, no reading of symbols. Ledger.owner lets go of it to find out more about a caller.
//   - A free settles the entry that had its id when the free began, whoever makes it. So freeing
//     something older hides no leak, and an address that comes back at once is not confused.
//   - An entry is on the list of at most one scope, which has yet to judge it. When that scope closes,
//     the entry is either judged, and then on no list, or passed to the scope around it.
//   - An entry stays in the figures of the scopes that were open when it was made, wherever it is listed.
//   - An event at a known site allocates no Go memory, and takes no longer beside many open scopes.
//     Settled entries are recycled, so whatever keeps a pointer to one also keeps its seq, to compare.
//
// # Where to start
//
// ledger.go has Alloc and Free, owner.go says whose a call is, and close.go ends a scope.
// remains.go is what the command asks at the end of the process.
package ledger
