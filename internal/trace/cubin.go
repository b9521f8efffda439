package trace

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
)

// heapUsers returns the kernels of a cubin that can reach malloc or free.
// Where its call graph does not settle that, it returns them all.
func heapUsers(cubin []byte) (names []string) {
	if !bytes.Contains(cubin, []byte("\x00malloc\x00")) && !bytes.Contains(cubin, []byte("\x00free\x00")) {
		return nil
	}
	defer func() { _ = recover() }() // package elf may panic on a malformed file, which then names no kernel
	file, err := elf.NewFile(bytes.NewReader(cubin))
	if err != nil {
		return nil
	}
	symbols, err := file.Symbols()
	if err != nil {
		return nil
	}
	var heapFunctions []uint32
	for i, s := range symbols {
		if s.Section == elf.SHN_UNDEF && (s.Name == "malloc" || s.Name == "free") {
			heapFunctions = append(heapFunctions, symbolIndex(i))
		}
	}
	if len(heapFunctions) == 0 {
		return nil
	}
	callers, complete := callersIn(file)
	reachesHeap := allCallers(heapFunctions, callers)
	settled := complete && len(reachesHeap) > 0
	for i, s := range symbols {
		if isKernel(s) && (reachesHeap[symbolIndex(i)] || !settled) {
			names = append(names, s.Name)
		}
	}
	return names
}

// symbolIndex returns a symbol's place in the file's table, whose first entry elf.File.Symbols leaves out.
func symbolIndex(i int) uint32 { return uint32(i + 1) }

func isKernel(s elf.Symbol) bool {
	const entryPoint = 0x10
	return elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Other&entryPoint != 0
}

// allCallers returns the functions from which a chain of calls leads to one of some others.
func allCallers(of []uint32, callers map[uint32][]uint32) map[uint32]bool {
	found := map[uint32]bool{}
	for todo := slices.Clone(of); len(todo) > 0; todo = todo[1:] {
		for _, caller := range callers[todo[0]] {
			if !found[caller] {
				found[caller] = true
				todo = append(todo, caller)
			}
		}
	}
	return found
}

// callersIn reads .nv.callgraph: pairs of caller and callee, in lists that each start
// with a pair (0, -n). List 1 is the direct calls; the others concern indirect ones.
func callersIn(file *elf.File) (callers map[uint32][]uint32, complete bool) {
	section := file.Section(".nv.callgraph")
	if section == nil {
		return nil, false
	}
	data, err := section.Data()
	if err != nil {
		return nil, false
	}
	callers = map[uint32][]uint32{}
	for list := int32(0); len(data) >= 8; data = data[8:] {
		caller, callee := binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:])
		switch {
		case caller == 0:
			list = -int32(callee)
		case list != 1:
			return nil, false
		default:
			callers[callee] = append(callers[callee], caller)
		}
	}
	return callers, true
}
