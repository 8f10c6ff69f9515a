//go:build !race

#include "textflag.h"

// The processor keeps every store behind the loads and stores before it.

TEXT ·Store32(SB), NOSPLIT|NOFRAME, $0-12
	MOVQ word+0(FP), AX
	MOVL value+8(FP), BX
	MOVL BX, (AX)
	RET

TEXT ·Store64(SB), NOSPLIT|NOFRAME, $0-16
	MOVQ word+0(FP), AX
	MOVQ value+8(FP), BX
	MOVQ BX, (AX)
	RET
