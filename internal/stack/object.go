package stack

import (
	"bufio"
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"sync"
)

const (
	maxSymbols = 4 << 20
	maxName    = 4 << 10
)

// Object is an executable or shared library as it was when the process had it loaded. It names the functions
// and lines of native code. It reads its file only when asked, and within bounds, since libraries can take gigabytes.
type Object struct {
	Path    string
	Program bool  // it is the test binary
	Stamp   int64 // its time of modification in ns, so that a file which replaced it is not read

	mu        sync.Mutex
	indexed   bool
	functions []symbol // by address
	strings   int64    // where their names are
	debug     debugInfo
}

type symbol struct {
	start      uint64
	size, name uint32
}

// read calls use with the open file, unless it is gone, changed or damaged.
func (f *Object) read(use func(*os.File)) {
	// Packages elf and dwarf may panic on a malformed file, which then names nothing.
	defer func() { _ = recover() }()
	file, err := os.Open(f.Path)
	if err != nil {
		return
	}
	defer file.Close() //nolint:errcheck // it was only read
	if info, err := file.Stat(); err == nil && info.ModTime().UnixNano() == f.Stamp {
		use(file)
	}
}

// index streams the symbol table, and keeps 16 bytes of each function. elf.File.Symbols would load every name.
func (f *Object) index(file *os.File) {
	image, err := elf.NewFile(file)
	if err != nil || image.Class != elf.ELFCLASS64 {
		return
	}
	table := image.SectionByType(elf.SHT_SYMTAB)
	if table == nil || table.Size > maxSymbols*elf.Sym64Size {
		table = image.SectionByType(elf.SHT_DYNSYM)
	}
	if table == nil {
		return
	}
	f.strings = int64(image.Sections[table.Link].Offset)
	symbols := bufio.NewReaderSize(io.LimitReader(table.Open(), maxSymbols*elf.Sym64Size), 1<<16)
	for raw := make([]byte, elf.Sym64Size); ; {
		if _, err := io.ReadFull(symbols, raw); err != nil {
			break
		}
		// The layout is elf.Sym64's. Decoding that by reflection would take seconds for a large library.
		order := binary.LittleEndian
		name, info, start, size := order.Uint32(raw), raw[4], order.Uint64(raw[8:]), order.Uint64(raw[16:])
		if elf.ST_TYPE(info) == elf.STT_FUNC && size > 0 {
			f.functions = append(f.functions, symbol{start, uint32(size), name})
		}
	}
	slices.SortFunc(f.functions, func(a, b symbol) int { return cmp.Compare(a.start, b.start) })
}

// symbolAt returns the function that holds an address.
func (f *Object) symbolAt(address uint64) (s symbol, found bool) {
	after, _ := slices.BinarySearchFunc(f.functions, address+1, func(s symbol, at uint64) int {
		return cmp.Compare(s.start, at)
	})
	if after == 0 {
		return s, false
	}
	s = f.functions[after-1]
	return s, address-s.start < uint64(s.size)
}

// Function returns the mangled name of the function at an address of the file, or "".
func (f *Object) Function(address uint64) (name string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.indexed {
		f.indexed = true
		f.read(f.index)
	}
	s, found := f.symbolAt(address)
	if !found {
		return ""
	}
	f.read(func(file *os.File) {
		text := make([]byte, maxName)
		n, _ := file.ReadAt(text, f.strings+int64(s.name)) // the last name ends before the buffer does
		text, _, _ = bytes.Cut(text[:n], []byte{0})
		name = string(text)
	})
	return name
}
