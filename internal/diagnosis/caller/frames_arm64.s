#include "go_asm.h"
#include "textflag.h"

// A frame pointer points to the previous one, and the return address follows it.
TEXT ·Read(SB), NOSPLIT|NOFRAME, $0-8
	MOVD s+0(FP), R0
	MOVD R29, R1
	MOVD $const_depth, R2
next:
	CBZ R1, done
	MOVD 8(R1), R3
	MOVD.P R3, 8(R0)
	MOVD (R1), R1
	SUB $1, R2
	CBNZ R2, next
done:
	RET

// Unlike Read, it may come to the frames of C code that has called Go. Those lie on another stack.
TEXT ·ReadDeep(SB), NOSPLIT|NOFRAME, $0-8
	MOVD d+0(FP), R0
	MOVD R29, R1
	MOVD $const_deepDepth, R2
next:
	MOVD 8(R1), R3
	MOVD.P R3, 8(R0)
	MOVD (R1), R4
	SUB R1, R4, R3
	CMP $const_largestFrame, R3
	BHI done
	MOVD R4, R1
	SUB $1, R2
	CBNZ R2, next
done:
	RET

TEXT ·Goroutine(SB), NOSPLIT|NOFRAME, $0-8
	MOVD g, R0
	MOVD R0, ret+0(FP)
	RET
