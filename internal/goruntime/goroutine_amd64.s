#include "textflag.h"

// func goroutineWord(offset uintptr) uint64
TEXT ·goroutineWord(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ	(TLS), AX
	ADDQ	offset+0(FP), AX
	MOVQ	(AX), AX
	MOVQ	AX, ret+8(FP)
	RET

// func goroutineAddress() uintptr
TEXT ·goroutineAddress(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ	(TLS), AX
	MOVQ	AX, ret+0(FP)
	RET
