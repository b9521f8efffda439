// Package baseline reads and writes the file in which a package's recorded figures are kept.
//
// After a heading, each line of the file is one figure of one check:
//
//	gpumem baseline 2
//	"TestForward" 1 gpu peak 2097152
//	"TestForward" 1 gpu leaked-bytes "example.com/model.load" 1024
//	"package" 0 gpu kept-bytes 4096
//
// # Words
//
//   - A record is the figures of one check on one kind of device, a GPU or the simulator.
//   - A total is a figure without a function, and is a limit. With a function, it is that function's
//     part of the total, and only explains a growth.
//   - A known leak is what one function may leak. It has no total.
//   - To prune is to drop the records of the tests and checks that are gone.
//
// # Invariants
//
//   - Every release opens the files of those before it, whatever a merge did to the order of their lines.
//   - A file that cannot be read is an error, and is never written over.
//   - A change is one step, also between processes: a reader gets all of the old file or all of the new.
//   - A record is pruned only if its check is known to be gone. Not having run is not enough.
package baseline
