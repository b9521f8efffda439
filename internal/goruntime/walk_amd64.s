#include "textflag.h"

// A goroutine's record starts with the bounds of its stack, which cgo relies on too.
#define STACK_TOP 8

// func walk(pcs *uintptr, room int, distance, returnPC, skip uintptr) (n int, stuck uintptr)
//
// In assembly, so that the stack cannot move while we hold addresses in it.
TEXT ·walk(SB), NOSPLIT|NOFRAME, $0-56
	MOVQ	pcs+0(FP), DI
	MOVQ	room+8(FP), SI
	MOVQ	(TLS), AX
	MOVQ	STACK_TOP(AX), R8
	LEAQ	-16(R8), R9		// the highest address that a frame can have
	MOVQ	BP, BX			// the frame
	XORQ	CX, CX			// the count
	MOVQ	skip+32(FP), R10
	XORQ	$1, R10			// 0 while the frames are our own
	CMPQ	BX, SP
	JCS	stuck
	CMPQ	BX, R9
	JHI	stuck
frame:
	CMPQ	CX, SI
	JGE	stuck
	MOVQ	8(BX), AX
	MOVQ	AX, (DI)(CX*8)
	INCQ	CX
	MOVQ	(BX), DX
	TESTQ	DX, DX
	JEQ	root
	CMPQ	DX, BX
	JLS	cross
	CMPQ	DX, R9
	JHI	cross
	MOVQ	DX, BX
	JMP	frame
cross:
	MOVQ	distance+16(FP), DX
	TESTQ	DX, DX
	JEQ	stuck
	ADDQ	BX, DX
	CMPQ	DX, R9
	JHI	stuck
	MOVQ	8(DX), AX
	CMPQ	AX, returnPC+24(FP)
	JNE	stuck
	MOVQ	DX, BX
	TESTQ	R10, R10
	CMOVQEQ	R10, CX			// the frames up to the first crossing are our own
	INCQ	R10
	JMP	frame
root:
	MOVQ	R8, BX
stuck:
	SUBQ	BX, R8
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
