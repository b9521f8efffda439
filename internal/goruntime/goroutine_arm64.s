#include "textflag.h"

// func goroutineWord(offset uintptr) uint64
TEXT ·goroutineWord(SB), NOSPLIT|NOFRAME, $0-16
	MOVD	offset+0(FP), R0
	MOVD	(g)(R0), R0
	MOVD	R0, ret+8(FP)
	RET

// func goroutineAddress() uintptr
TEXT ·goroutineAddress(SB), NOSPLIT|NOFRAME, $0-8
	MOVD	g, R0
	MOVD	R0, ret+0(FP)
	RET
