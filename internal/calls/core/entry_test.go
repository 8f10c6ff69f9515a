package core

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opBarrier = call.Define("Barrier", call.Collective)
	opRecv    = call.Define("Recv", call.Receives)
)

// openObject opens the gate, and returns an object of the world ranks 4 and 9 that the library knows nothing of.
func openObject(t *testing.T, kind native.Kind) *Base {
	b := &Base{kind: kind}
	b.Identity = group.Identity{ID: 5, Size: 2, Members: []int32{4, 9}}
	b.state.Store(live)
	current().registry.add(b)
	gate.Store(0)
	t.Cleanup(func() {
		gate.Store(gateClosed)
		config = Config{}
		currentJob.Store(emptyJob(nil))
	})
	return b
}

func enter(t *testing.T, b *Base, c call.Call) (leave func()) {
	slot, err := b.Enter(c, 0)
	require.NoError(t, err)
	return func() { b.Leave(c, slot) }
}

func TestRefusedCallLeavesNoTrace(t *testing.T) {
	for _, c := range []struct {
		gate, state uint32
		want        error
	}{
		{gateClosed, live, errhandler.ErrNotRunning}, {gateAborting, live, errhandler.ErrProcAborted},
		{0, uninitialized, errNoObject}, {0, freeing, errhandler.ErrBusy}, {0, freed, errhandler.ErrFreed},
	} {
		b := openObject(t, native.KindComm)
		gate.Store(c.gate)
		b.state.Store(c.state)
		_, err := b.Enter(opBarrier.Plain(), 0)
		assert.ErrorIs(t, err, c.want)
		assert.Empty(t, b.calls.InProgress())
		assert.Zero(t, b.reached())
	}
}

func TestOneCollectiveAtATime(t *testing.T) {
	b := openObject(t, native.KindComm)
	leave := enter(t, b, opBarrier.Plain())
	_, err := b.Enter(opBarrier.Plain(), 0)
	assert.ErrorIs(t, err, errhandler.ErrBusy)
	enter(t, b, opRecv.With(0, 0))()
	b.Join()
	leave()
	assert.EqualValues(t, 1, b.Turn())

	enter(t, b, opBarrier.Plain())()
	assert.EqualValues(t, 1, b.Turn(), "one that our checks refuse is not counted")
}

func TestOneCallAtATimeBelowThreadMultiple(t *testing.T) {
	b := openObject(t, native.KindComm)
	config.Serial = true
	gate.Store(gateSerial)
	nothing := func() error { return nil }
	leave := enter(t, b, opRecv.With(0, 0))
	assert.ErrorIs(t, UseMPI(nothing), errhandler.ErrBusy)
	leave()
	assert.NoError(t, UseMPI(nothing))
}

func TestFinalizeSeesEveryCall(t *testing.T) {
	b := openObject(t, native.KindComm)
	var leaves []func()
	for tag := range 20 {
		leaves = append(leaves, enter(t, b, opRecv.With(0, tag)))
	}
	assert.Len(t, b.calls.InProgress(), 20)
	for _, leave := range leaves {
		assert.Contains(t, current().callInProgress(), "Recv from 0")
		leave()
	}
	assert.Empty(t, current().callInProgress())
}
