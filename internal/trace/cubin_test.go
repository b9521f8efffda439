package trace

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"testing"
)

// cubin builds an ELF file whose symbols are, from 1: the kernels "user" and "plain",
// the function "helper", and an undefined one. The call graph is given as pairs.
func cubin(undefined string, callGraph ...int32) []byte {
	names := "\x00user\x00plain\x00helper\x00.nv.callgraph\x00" + undefined + "\x00"
	function := elf.ST_INFO(elf.STB_GLOBAL, elf.STT_FUNC)
	symbols := []elf.Sym64{
		{},
		{Name: 1, Info: function, Other: 0x10, Shndx: 1},
		{Name: 6, Info: function, Other: 0x10, Shndx: 1},
		{Name: 12, Info: function, Shndx: 1},
		{Name: 33},
	}
	const start = 64 + 4*64
	table, graph := uint64(binary.Size(symbols)), uint64(4*len(callGraph))
	var file bytes.Buffer
	for _, part := range []any{
		elf.Header64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1,
			Shoff: 64, Shentsize: 64, Shnum: 4, Shstrndx: 3,
		},
		[]elf.Section64{
			{},
			{Type: uint32(elf.SHT_SYMTAB), Off: start, Size: table, Link: 3},
			{Name: 19, Type: uint32(elf.SHT_PROGBITS), Off: start + table, Size: graph},
			{Type: uint32(elf.SHT_STRTAB), Off: start + table + graph, Size: uint64(len(names))},
		},
		symbols, callGraph, []byte(names),
	} {
		_ = binary.Write(&file, binary.LittleEndian, part) // every part has a fixed size
	}
	return file.Bytes()
}

func TestHeapUsers(t *testing.T) {
	for name, c := range map[string]struct {
		cubin []byte
		want  []string
	}{
		"through a helper":   {cubin("malloc", 0, -1, 1, 3, 3, 4, 0, -2), []string{"user"}},
		"only free":          {cubin("free", 0, -1, 1, 4), []string{"user"}},
		"through a pointer":  {cubin("malloc", 0, -1, 1, 4, 0, -2, 3, 0), []string{"user", "plain"}},
		"with no call graph": {cubin("malloc"), []string{"user", "plain"}},
		"no heap":            {cubin("vprintf", 0, -1, 1, 4), nil},
	} {
		if got := heapUsers(c.cubin); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func FuzzHeapUsers(f *testing.F) {
	f.Add(cubin("malloc", 0, -1, 1, 3, 3, 4, 3, 3))
	f.Fuzz(func(t *testing.T, file []byte) {
		for _, name := range heapUsers(file) {
			if !bytes.Contains(file, []byte(name)) {
				t.Errorf("%q is not in the file", name)
			}
		}
	})
}
