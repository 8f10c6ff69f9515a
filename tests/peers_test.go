package tests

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
)

// and adds ranks of another program to the job.
func (p program) and(ranks int, other program) program {
	return p.with(":", "-n", fmt.Sprint(ranks)).with(other...)
}

// withPeers gives the setting to this program alone.
func (p program) withPeers(list string) program { return p.flagged("env", "MPIGUARD_PEERS="+list) }

var tellsItsProgram = defineRun(func(_ context.Context, world *comm.Comm) error {
	fmt.Println("programs:", get(comm.AllgatherValue(world, mpi.AppNum())))
	must(world.Barrier())
	if arg(0) == "fails" {
		return errors.New("no ice")
	}
	if arg(0) == "waits" {
		get(comm.Recv(world, []int{0}, 2, 0))
	}
	return nil
})

func TestSeveralProgramsOfOurOwn(t *testing.T) {
	t.Parallel()
	well := tellsItsProgram.with("ends")
	launch(t, 2, well.and(1, well)).succeeds().times(3, `programs: \[0 0 1\]`)
	launch(t, 1, tellsItsProgram.with("fails").and(1, well)).exits(1).says(`mpiguard: rank 0 of 2 \(\S+, program 0 "tests.test"\): no ice`)
	launch(t, 1, tellsItsProgram.with("fails")).exits(1).says(`programs: \[0\]`, `mpiguard: rank 0 of 1 \(\S+\): no ice`)
	launch(t, 1, tellsItsProgram.with("waits").and(2, well)).exits(3).says(`rank 0 +Recv from 2.*in program 0 "tests.test"`, `ranks 1-2 +in Finalize.*in program 1 "tests.test"`)
}

var neverMeets = define(func() { gompi.Start(true); time.Sleep(time.Hour) })

var initReturns = define(func() {
	err := mpi.Init()
	fmt.Println("Init has returned:", err)
	must(err)
})

var sumsOften = define(func() {
	if arg(0) == "below" {
		runtime.LockOSThread()
		gompi.Start(false)
		defer gompi.Stop()
	}
	must(mpi.Init())
	for i := range 8 {
		sum := []int{i}
		must(errors.Join(comm.Allreduce(mpi.World(), sum, sum, comm.Sum), mpi.World().Barrier()))
		fmt.Println("right:", sum[0] == 2*i)
	}
	must(mpi.Finalize())
})

func TestPeersAtTwoThreadLevels(t *testing.T) {
	t.Parallel()
	launch(t, 1, sumsOften.with("below").and(1, sumsOften.with("multiple"))).exits(0).times(16, "right: true")
}

func TestListsThatFailInit(t *testing.T) {
	for name, c := range map[string]struct {
		job   program
		cause string
	}{
		"out of range":   {hello.withPeers("0-2").and(1, hello.withPeers("0-2")), `is 0-2, and rank 2 is outside the world's 0\.\.1`},
		"leaves one out": {hello.withPeers("1-1").and(1, neverMeets), "leaves out this rank, 0"},
		"differs":        {hello.withPeers("0-1").and(1, hello.withPeers("0-2")).and(1, neverMeets), `stands for 0-\d here and for 0-\d on rank \d`},
		"only on one":    {initReturns.withPeers("0,1").and(1, initReturns).and(1, neverMeets), `Init has returned: .*stands for 0-\d here and for 0-\d on rank \d`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			launch(t, 1, c.job).fails().says(c.cause).times(0, "hello")
		})
	}
}

func TestListOfAllRanksIsOn(t *testing.T) {
	t.Parallel()
	well := tellsItsProgram.with("ends")
	launch(t, 2, well.withPeers(" 2 , 1-1;0 - 1").and(1, well.withPeers("ON"))).succeeds().times(3, "programs")
}

func TestFaultyReductionsOnASharedCommunicator(t *testing.T) {
	t.Parallel()
	onRanks(t, 2, func(t *testing.T, world *comm.Comm) {
		own := get(world.Dup())
		get(world.Fortran())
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
			foreign.MaxAndSum(get(world.Fortran()), large, bytes)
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
