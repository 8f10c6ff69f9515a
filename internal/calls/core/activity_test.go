package core

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

func observeOne(t *testing.T) Observation {
	seen := Observe()
	require.Len(t, seen, 1)
	return seen[0]
}

func TestObservedReceiveNamesAWorldRank(t *testing.T) {
	b := openObject(t, native.KindComm)
	defer enter(t, b, opRecv.With(native.ProcNull, 0))()
	defer enter(t, b, opRecv.With(1, 7))()
	o := observeOne(t)
	assert.Equal(t, hang.Activity{Kind: hang.Receive, Op: "Recv", ID: 5, Size: 2, Tag: 7, Firm: true}, o.Activity)
	assert.Equal(t, 9, o.Peer)
}

func TestObservedCollectives(t *testing.T) {
	for name, c := range map[string]struct {
		kind       native.Kind
		elements   int
		state      uint32
		long, firm bool
	}{
		"a short one":           {native.KindComm, 1, live, false, true},
		"a long one":            {native.KindComm, call.LongCollective, live, true, true},
		"a file's Close":        {native.KindFile, 0, freeing, true, true},
		"a communicator's Free": {native.KindComm, 0, freeing, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			b := openObject(t, c.kind)
			defer enter(t, b, opBarrier.Over(c.elements))()
			b.state.Store(c.state)
			assert.Equal(t, hang.Activity{Kind: hang.Collective, Op: "Barrier", ID: 5, Size: 2, Sequence: 1, Long: c.long, Firm: c.firm}, observeOne(t).Activity)
			assert.Equal(t, []hang.Position{{ID: 5, Entered: 1}}, Positions())
		})
	}
}

func TestWhichWaitsAreFirm(t *testing.T) {
	type key struct{}
	run, endRun := context.WithCancel(context.Background())
	defer endRun()
	derived, cancel := context.WithCancel(run)
	defer cancel()
	for name, c := range map[string]struct {
		ctx                                  context.Context
		anyOne, stoppable, firm, endsWithRun bool
	}{
		"a context that never ends":    {ctx: context.Background(), stoppable: true, firm: true},
		"for any one request":          {ctx: context.Background(), anyOne: true},
		"Run's context":                {ctx: run, firm: true, endsWithRun: true},
		"Run's, with a value":          {ctx: context.WithValue(run, key{}, 1), firm: true, endsWithRun: true},
		"Run's, with an event handler": {ctx: run, stoppable: true, endsWithRun: true},
		"one that can be cancelled":    {ctx: derived},
	} {
		t.Run(name, func(t *testing.T) {
			open := []Awaitable{&polled{Pending{Base: openObject(t, native.KindComm), Call: opRecv.With(0, 0), Type: native.Uint8}}}
			config = Config{RunDone: run.Done(), Stoppable: func() bool { return c.stoppable }}
			var seen []Observation
			shown := func(native.Steps) bool {
				seen = Observe()
				return len(seen) > 0
			}
			require.NoError(t, KeepWaiting(c.ctx, !c.anyOne, shown, func() []Awaitable { return open }))
			assert.Equal(t, []bool{c.firm, c.endsWithRun}, []bool{seen[0].Firm, seen[0].EndsWithRun})
			assert.Empty(t, Observe())
		})
	}
}

func TestPollingIsAWaitAndNoProgress(t *testing.T) {
	b, steps := openObject(t, native.KindComm), 0
	call.Progressed()
	KeepPolling(b, opRecv.With(0, 0), time.Microsecond, func() bool {
		assert.Equal(t, 4, observeOne(t).Peer)
		steps++
		return steps == 3
	})
	assert.Equal(t, 3, steps)
	assert.False(t, call.Progressed())
	assert.Empty(t, Observe())
}
