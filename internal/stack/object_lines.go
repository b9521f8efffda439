package stack

import (
	"debug/dwarf"
	"debug/elf"
	"os"
	"path"
	"slices"
	"strings"
	"time"
)

// Package dwarf holds all of a file's debugging sections in memory, and searches them from the start.
const (
	maxDebugBytes = 256 << 20
	maxDebugTime  = 5 * time.Second
)

// sourceLine is a place in the source.
type sourceLine struct {
	Function, File string
	Line           int
}

type debugInfo struct {
	loaded bool
	data   *dwarf.Data
	spent  time.Duration
	known  map[uint64][]sourceLine
}

// lines returns the function at an address and those inlined there, innermost first. What is not known is empty.
func (f *Object) lines(address uint64) []sourceLine {
	name := f.Function(address)
	f.mu.Lock()
	defer f.mu.Unlock()
	d := &f.debug
	if lines, ok := d.known[address]; ok {
		return lines
	}
	start := time.Now()
	if !d.loaded {
		d.loaded, d.known = true, map[uint64][]sourceLine{}
		f.read(d.load)
	}
	lines := []sourceLine{{Function: name}}
	if d.data != nil && d.spent < maxDebugTime {
		lines = d.find(address, name)
	}
	d.known[address] = lines
	d.spent += time.Since(start)
	return lines
}

func (d *debugInfo) load(file *os.File) {
	image, err := elf.NewFile(file)
	if err != nil {
		return
	}
	var size uint64
	for _, s := range image.Sections {
		if strings.HasPrefix(s.Name, ".debug_") {
			size += s.Size
		}
	}
	if size > 0 && size <= maxDebugBytes {
		d.data, _ = image.DWARF() // then there are no lines
	}
}

func (d *debugInfo) find(address uint64, name string) (lines []sourceLine) {
	lines = []sourceLine{{Function: name}}
	defer func() { _ = recover() }() // see read
	entries := d.data.Reader()
	unit, err := entries.SeekPC(address)
	if err != nil {
		return lines
	}
	table, err := d.data.LineReader(unit)
	if err != nil || table == nil {
		return lines
	}
	whole := func(file *dwarf.LineFile) string {
		if dir, ok := unit.Val(dwarf.AttrCompDir).(string); ok && !path.IsAbs(file.Name) {
			return path.Join(dir, file.Name)
		}
		return file.Name
	}
	at, found := lineAt(table, address)
	if !found {
		return lines
	}
	// Each inlined call that holds the address gives its caller a line, and adds a frame inside that.
	for e, _ := entries.Next(); e != nil && e.Tag != dwarf.TagCompileUnit; e, _ = entries.Next() {
		if e.Tag != dwarf.TagInlinedSubroutine {
			continue
		}
		ranges, _ := d.data.Ranges(e)
		if !slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= address && address < r[1] }) {
			entries.SkipChildren()
			continue
		}
		file, _ := e.Val(dwarf.AttrCallFile).(int64)
		line, _ := e.Val(dwarf.AttrCallLine).(int64)
		lines[0].File, lines[0].Line = whole(table.Files()[file]), int(line)
		lines = slices.Insert(lines, 0, sourceLine{Function: d.nameOf(e)})
	}
	lines[0].File, lines[0].Line = whole(at.File), at.Line
	return lines
}

// lineAt returns the row of a line table that covers an address. LineReader.SeekPC
// would need the table's sequences in order, which those of C++ are not.
func lineAt(table *dwarf.LineReader, address uint64) (row dwarf.LineEntry, found bool) {
	row.EndSequence = true
	for next := new(dwarf.LineEntry); table.Next(next) == nil; row = *next {
		if !row.EndSequence && row.Address <= address && address < next.Address {
			break
		}
	}
	return row, !row.EndSequence
}

// nameOf follows an inlined call to the declaration that has its name.
func (d *debugInfo) nameOf(e *dwarf.Entry) string {
	const maxLinks = 4
	for range maxLinks {
		for _, attribute := range []dwarf.Attr{dwarf.AttrLinkageName, dwarf.AttrName} {
			if name, ok := e.Val(attribute).(string); ok {
				return name
			}
		}
		origin, ok := e.Val(dwarf.AttrAbstractOrigin).(dwarf.Offset)
		if !ok {
			origin, _ = e.Val(dwarf.AttrSpecification).(dwarf.Offset)
		}
		entries := d.data.Reader()
		entries.Seek(origin)
		e, _ = entries.Next()
		if e == nil {
			break
		}
	}
	return ""
}
