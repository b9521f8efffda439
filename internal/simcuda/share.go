package simcuda

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// HeldBy returns the bytes that another process holds on its simulated devices. share.c keeps the figure in a file.
func HeldBy(pid int) (bytes int64) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is valid
	for _, file := range files {
		target, _ := os.Readlink(file) // it may have been closed meanwhile
		if !strings.Contains(target, "memfd:gpumem-simulator") {
			continue
		}
		if figure, _ := os.ReadFile(file); len(figure) == 8 {
			bytes += int64(binary.NativeEndian.Uint64(figure))
		}
	}
	return bytes
}
