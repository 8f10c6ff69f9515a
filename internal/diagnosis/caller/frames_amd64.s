#include "go_asm.h"
#include "textflag.h"

// A frame pointer points to the previous one, and the return address follows it.
TEXT ·Read(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ s+0(FP), DI
	MOVQ BP, SI
	MOVQ $const_depth, CX
next:
	TESTQ SI, SI
	JZ done
	MOVQ 8(SI), AX
	MOVQ AX, (DI)
	MOVQ (SI), SI
	ADDQ $8, DI
	DECQ CX
	JNZ next
done:
	RET

// Unlike Read, it may come to the frames of C code that has called Go. Those lie on another stack.
TEXT ·ReadDeep(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ d+0(FP), DI
	MOVQ BP, SI
	MOVQ $const_deepDepth, CX
next:
	MOVQ 8(SI), AX
	MOVQ AX, (DI)
	MOVQ (SI), DX
	MOVQ DX, AX
	SUBQ SI, AX
	CMPQ AX, $const_largestFrame
	JHI done
	MOVQ DX, SI
	ADDQ $8, DI
	DECQ CX
	JNZ next
done:
	RET

TEXT ·HashDeep(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ seed+0(FP), AX
	MOVQ $const_oddFactor, BX
	MOVQ BP, SI
	MOVQ $const_deepDepth, CX
next:
	ADDQ 8(SI), AX
	IMULQ BX, AX
	MOVQ SI, DX
	MOVQ (SI), SI
	SUBQ SI, DX
	CMPQ DX, $-const_largestFrame
	JCS done
	DECQ CX
	JNZ next
done:
	MOVQ AX, ret+8(FP)
	RET

TEXT ·Goroutine(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ (TLS), AX
	MOVQ AX, ret+0(FP)
	RET
