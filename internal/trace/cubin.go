package trace

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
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
	var reaching []uint32 // indexes in the symbol table, whose first entry Symbols leaves out
	for i, s := range symbols {
		if s.Section == elf.SHN_UNDEF && (s.Name == "malloc" || s.Name == "free") {
			reaching = append(reaching, uint32(i+1))
		}
	}
	if len(reaching) == 0 {
		return nil
	}
	callers, complete := callersIn(file)
	reaches := map[uint32]bool{}
	for i := 0; i < len(reaching); i++ {
		for _, caller := range callers[reaching[i]] {
			if !reaches[caller] {
				reaches[caller], reaching = true, append(reaching, caller)
			}
		}
	}
	const isKernel = 0x10
	for i, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Other&isKernel != 0 && (reaches[uint32(i+1)] || !complete || len(reaches) == 0) {
			names = append(names, s.Name)
		}
	}
	return names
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
