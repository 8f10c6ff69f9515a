package interop

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/foreign"
	gompi "github.com/mpiguard/mpiguard/tests/gompi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

var tellsItsProgram = harness.DefineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Println("programs:", harness.Get(comm.AllgatherValue(world, mpi.AppNum())))
	harness.Must(world.Barrier())
	if harness.Arg(0) == "fails" {
		return errors.New("no ice")
	}
	if harness.Arg(0) == "waits" {
		harness.Get(comm.Recv(world, []int{0}, 2, 0))
	}
	return nil
})

func TestSeveralProgramsOfOurOwn(t *testing.T) {
	t.Parallel()
	well := tellsItsProgram.With("ends")
	harness.Launch(t, 2, well.And(1, well)).Succeeds().Times(3, `programs: \[0 0 1\]`)
	harness.Launch(t, 1, tellsItsProgram.With("fails").And(1, well)).Exits(1).Says(`mpiguard: rank 0 of 2 \(\S+, program 0 "interop.test"\): no ice`)
	harness.Launch(t, 1, tellsItsProgram.With("fails")).Exits(1).Says(`programs: \[0\]`, `mpiguard: rank 0 of 1 \(\S+\): no ice`)
	harness.Launch(t, 1, tellsItsProgram.With("waits").And(2, well)).Exits(3).Says(`rank 0 +Recv from 2.*in program 0 "interop.test"`, `ranks 1-2 +in Finalize.*in program 1 "interop.test"`)
}

var neverMeets = harness.Define(func() { gompi.Start(true); time.Sleep(time.Hour) })

var initReturns = harness.Define(func() {
	err := mpi.Init()
	fmt.Println("Init has returned:", err)
	harness.Must(err)
})

var sumsOften = harness.Define(func() {
	if harness.Arg(0) == "below" {
		runtime.LockOSThread()
		gompi.Start(false)
		defer gompi.Stop()
	}
	harness.Must(mpi.Init())
	for i := range 8 {
		sum := []int{i}
		harness.Must(errors.Join(comm.Allreduce(mpi.World(), sum, sum, comm.Sum), mpi.World().Barrier()))
		fmt.Println("right:", sum[0] == 2*i)
	}
	harness.Must(mpi.Finalize())
})

func TestPeersAtTwoThreadLevels(t *testing.T) {
	t.Parallel()
	harness.Launch(t, 1, sumsOften.With("below").And(1, sumsOften.With("multiple"))).Exits(0).Times(16, "right: true")
}

func TestListsThatFailInit(t *testing.T) {
	for name, c := range map[string]struct {
		job   harness.Program
		cause string
	}{
		"out of range":   {harness.Hello.WithPeers("0-2").And(1, harness.Hello.WithPeers("0-2")), `is 0-2, and rank 2 is outside the world's 0\.\.1`},
		"leaves one out": {harness.Hello.WithPeers("1-1").And(1, neverMeets), "leaves out this rank, 0"},
		"differs":        {harness.Hello.WithPeers("0-1").And(1, harness.Hello.WithPeers("0-2")).And(1, neverMeets), `stands for 0-\d here and for 0-\d on rank \d`},
		"only on one":    {initReturns.WithPeers("0,1").And(1, initReturns).And(1, neverMeets), `Init has returned: .*stands for 0-\d here and for 0-\d on rank \d`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			harness.Launch(t, 1, c.job).Fails().Says(c.cause).Times(0, "hello")
		})
	}
}

func TestListOfAllRanksIsOn(t *testing.T) {
	t.Parallel()
	well := tellsItsProgram.With("ends")
	harness.Launch(t, 2, well.WithPeers(" 2 , 1-1;0 - 1").And(1, well.WithPeers("ON"))).Succeeds().Times(3, "programs")
}

func TestFaultyReductionsOnASharedCommunicator(t *testing.T) {
	t.Parallel()
	harness.OnRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		own := harness.Get(world.Dup())
		harness.Get(world.Fortran())
		for _, c := range []*comm.Comm{own, world} {
			large, bytes := slices.Repeat([]uint32{uint32(c.Rank()) << 31}, 64), slices.Repeat([]uint8{200}, 64)
			require.NoError(t, errors.Join(comm.Allreduce(c, large, large, comm.Max), comm.Scan(c, bytes, bytes, comm.Sum)))
			assert.Equal(t, slices.Repeat([]uint32{1 << 31}, 64), large)
			assert.Equal(t, slices.Repeat([]uint8{uint8(200 * (c.Rank() + 1))}, 64), bytes)
			greatest, holder, err := comm.MaxLoc(c, float32(c.Rank())-2.5)
			require.NoError(t, err)
			assert.Equal(t, [2]float32{-1.5, 1}, [2]float32{greatest, float32(holder)})
		}
		large, bytes := slices.Repeat([]uint32{uint32(world.Rank()) << 31}, 5000), slices.Repeat([]uint8{200}, 5000)
		if world.Rank() == 0 {
			foreign.MaxAndSum(harness.Get(world.Fortran()), large, bytes)
		} else {
			require.NoError(t, errors.Join(comm.Allreduce(world, large, large, comm.Max), comm.Allreduce(world, bytes, bytes, comm.Sum)))
		}
		assert.Equal(t, []uint32{1 << 31}, slices.Compact(large), "with a call from C")
		assert.Equal(t, []uint8{144}, slices.Compact(bytes), "with a call from C")
		untouched := make([]int8, 1<<30+1)
		assert.ErrorIs(t, comm.Allreduce(world, untouched, untouched, comm.BitOr), errhandler.ErrCount)
		require.NoError(t, own.Free())
	})
}
