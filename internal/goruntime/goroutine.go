package goruntime

// GoroutineIDs is that a traceback starts with an id which no other goroutine ever has.
var GoroutineIDs = &Assumption{
	Name: "goroutine ids",
	Cost: "nothing can be measured",
	selfTest: func() bool {
		var other uint64
		onNewGoroutine(func() { other = printedID() })
		return printedID() != 0 && other != 0 && other != printedID()
	},
}

// GoroutineRecord is that the id can be read from the runtime's record of a goroutine, which C can do too.
var GoroutineRecord = &Assumption{
	Name: "the place of a goroutine's id",
	Cost: "calls are slower, and those made in init or beneath #cgo nocallback count as strays",
	selfTest: func() bool {
		idOffset = findID(searchedWord)
		return idOffset != 0
	},
}

var (
	idOffset     uintptr         // read it only if GoroutineRecord holds
	searchedWord = goroutineWord // a variable for the tests
)

// Goroutine returns the caller's goroutine id.
func Goroutine() uint64 {
	if GoroutineRecord.Holds() {
		return goroutineWord(idOffset)
	}
	return printedID()
}

// IDOffset returns where the runtime's record of a goroutine holds its id, or 0 if that is not known.
func IDOffset() uintptr {
	if GoroutineRecord.Holds() {
		return idOffset
	}
	return 0
}

// RecordAddress returns the address of the runtime's record of the calling goroutine, or 0 if that is not known.
func RecordAddress() uintptr { return goroutineAddress() }

// printedID is the slow way to the id: it takes microseconds.
func printedID() uint64 {
	text := make([]byte, 64)
	return parseID(text[:printStacks(text, false)])
}

// findID returns the offset of the one word that holds the printed id in several goroutines, or 0.
func findID(wordAt func(offset uintptr) uint64) uintptr {
	const (
		wordBytes = 8
		searched  = 32 // words; the record is far larger
		samples   = 3
	)
	matches := make([]int, searched)
	for range samples {
		onNewGoroutine(func() {
			id := printedID()
			for i := range matches {
				if id != 0 && wordAt(uintptr(i)*wordBytes) == id {
					matches[i]++
				}
			}
		})
	}
	return onlyMatch(matches, samples) * wordBytes
}

// onlyMatch returns the index that matched in every sample, or 0 unless there is exactly one.
func onlyMatch(matches []int, samples int) (index uintptr) {
	found := 0
	for i, n := range matches {
		if n == samples {
			index = uintptr(i)
			found++
		}
	}
	if found != 1 {
		return 0
	}
	return index
}
