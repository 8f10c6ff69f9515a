package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

func TestLateTypeNotesAreStillCompared(t *testing.T) {
	right, wrong, foreign, missing := typeNote{tag: 1}, typeNote{tag: 2}, typeNote{tag: 3}, typeNote{tag: 4}
	var n typeNotes
	n.unverified = []unverifiedReceive{{right, native.Int64, false}, {foreign, native.Int64, true}, {missing, native.Int64, false}}
	n.keep(right, native.Int64.Hash())
	n.keep(foreign, native.Float64.Hash())
	assert.NoError(t, n.verifyLate())
	assert.Equal(t, 2, n.unchecked)

	n.unverified = []unverifiedReceive{{wrong, native.Int64, false}}
	n.keep(wrong, native.Float64.Hash())
	assert.ErrorIs(t, n.verifyLate(), errhandler.ErrType)
}
