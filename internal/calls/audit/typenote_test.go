package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

func TestLateLabelsAreStillCompared(t *testing.T) {
	right, wrong, foreign, missing := typeNote{tag: 1}, typeNote{tag: 2}, typeNote{tag: 3}, typeNote{tag: 4}
	typeNotes.unchecked = 0
	typeNotes.unverified = []unverifiedReceive{{right, native.Int64, false}, {foreign, native.Int64, true}, {missing, native.Int64, false}}
	keepTypeNote(right, native.Int64.Hash())
	keepTypeNote(foreign, native.Float64.Hash())
	assert.NoError(t, verifyLate())
	assert.Equal(t, 2, typeNotes.unchecked)

	typeNotes.unverified = []unverifiedReceive{{wrong, native.Int64, false}}
	keepTypeNote(wrong, native.Float64.Hash())
	assert.ErrorIs(t, verifyLate(), errhandler.ErrType)
}
