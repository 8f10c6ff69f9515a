package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
)

func TestLateLabelsAreStillCompared(t *testing.T) {
	right, wrong, foreign, missing := label{tag: 1}, label{tag: 2}, label{tag: 3}, label{tag: 4}
	labels.unchecked = 0
	labels.unlabelled = []unlabelledReceive{{right, native.Int64, false}, {foreign, native.Int64, true}, {missing, native.Int64, false}}
	keepLabel(right, native.Int64.Hash())
	keepLabel(foreign, native.Float64.Hash())
	assert.NoError(t, verifyUnlabelled())
	assert.Equal(t, 2, labels.unchecked)

	labels.unlabelled = []unlabelledReceive{{wrong, native.Int64, false}}
	keepLabel(wrong, native.Float64.Hash())
	assert.ErrorIs(t, verifyUnlabelled(), errhandler.ErrType)
}
