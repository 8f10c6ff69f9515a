package endings

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

// solveWithDeferredFinalize lets rank 1 leave early, with the error that it is given.
func solveWithDeferredFinalize(failure error) (err error) {
	harness.Must(mpi.Init())
	if harness.Arg(0) == "literal" {
		defer func() { _ = mpi.Finalize() }()
	} else {
		defer mpi.Finalize() //nolint:errcheck // As users write it.
	}
	switch world := mpi.World(); {
	case harness.Among(harness.Arg(1), world.Rank()):
		return failure
	case harness.Arg(0) == "unnoticed": // Only the comparison in Finalize finds that a rank has missed this.
		return comm.Bcast(world, []int{1}, 0)
	case harness.Arg(0) == "any source":
		return harness.Second(comm.Recv(world, []int{0}, comm.AnySource, 0))
	default:
		return world.Barrier()
	}
}

var returnsPastFinalize = harness.Define(func() {
	var failure error
	if harness.Arg(0) != "no error" {
		failure = io.ErrUnexpectedEOF
	}
	if err := solveWithDeferredFinalize(failure); err != nil {
		fmt.Println("the solver has failed:", err)
		os.Exit(5)
	}
})

// Marks: long, vendor.
func TestDeferredFinalizeGivesWay(t *testing.T) {
	const failed = "the solver has failed: unexpected EOF"
	for _, c := range [][]string{{"direct", "0"}, {"direct", "2"}, {"literal", "12"}, {"any source", "2"}} {
		harness.InEachMode(t, strings.Join(c, " "), func(t *testing.T, mode func(harness.Program) harness.Program) {
			harness.Launch(t, 3, mode(returnsPastFinalize.With(c...))).Exits(5).Says(failed).Times(1, "can never end").Times(0, "ended without Finalize")
		})
	}
	t.Run("disagreement", func(t *testing.T) {
		t.Parallel()
		harness.Launch(t, 2, returnsPastFinalize.With("unnoticed", "1")).Fails().Says(failed, "ranks disagree")
	})
	harness.InEachMode(t, "no error", func(t *testing.T, mode func(harness.Program) harness.Program) {
		harness.Launch(t, 3, mode(returnsPastFinalize.With("no error", "1"))).Fails().Times(1, "can never end")
	})
	t.Run("no restart", func(t *testing.T) {
		t.Parallel()
		harness.StartCommand(t, harness.Supervised(t, 3, returnsPastFinalize.With("direct", "1"))).Wait().Exits(5).Says(failed).Times(0, harness.StartsAgain)
	})
}
