#include "go_asm.h"
#include "textflag.h"

// A goroutine's record starts with the bounds of its stack, which cgo relies on too.
#define STACK_TOP 8

// func walk(pcs *[maxStored]uintptr, g gap, skip bool) (hash uint64, n int, stuck uintptr)
//
// In assembly, so that the stack cannot move while we hold addresses in it.
TEXT ·walk(SB), NOSPLIT|NOFRAME, $0-56
	MOVQ	pcs+0(FP), DI
	MOVQ	(TLS), AX
	MOVQ	STACK_TOP(AX), R8
	LEAQ	-16(R8), R9		// the highest address that a frame can have
	MOVQ	BP, BX			// the frame
	XORQ	CX, CX			// the count
	XORQ	R11, R11		// the hash
	MOVQ	$const_hashFactor, R12
	CMPQ	BX, SP
	JCS	done
	CMPQ	BX, R9
	JHI	done
	MOVQ	BX, DX			// the next frame
	CMPB	skip+24(FP), $0
	JEQ	frame
skipping:
	MOVQ	DX, BX
	MOVQ	(BX), DX
	CMPQ	DX, BX
	JLS	cross
	CMPQ	DX, R9
	JLS	skipping
cross:
	TESTQ	DX, DX
	JEQ	root
	MOVQ	g_distance+8(FP), DX
	TESTQ	DX, DX
	JEQ	done
	ADDQ	BX, DX
	CMPQ	DX, R9
	JHI	done
	MOVQ	8(DX), AX
	CMPQ	AX, g_returnPC+16(FP)
	JNE	done
frame:
	MOVQ	DX, BX
	ROLQ	$const_hashTurn, R11	// as in HashWith
	XORQ	8(BX), R11
	IMULQ	R12, R11
	TESTQ	DI, DI
	JNE	store
stored:
	MOVQ	(BX), DX
	CMPQ	DX, BX
	JLS	cross
	CMPQ	DX, R9
	JLS	frame
	JMP	cross
store:
	CMPQ	CX, $const_maxStored
	JGE	done
	MOVQ	8(BX), AX
	MOVQ	AX, (DI)(CX*8)
	INCQ	CX
	JMP	stored
root:
	MOVQ	R8, BX
done:
	SUBQ	BX, R8
	MOVQ	R11, hash+32(FP)
	MOVQ	CX, n+40(FP)
	MOVQ	R8, stuck+48(FP)
	RET

// func stackWord(below uintptr) uintptr
TEXT ·stackWord(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ	(TLS), AX
	MOVQ	STACK_TOP(AX), AX
	SUBQ	below+0(FP), AX
	MOVQ	(AX), AX
	MOVQ	AX, ret+8(FP)
	RET
