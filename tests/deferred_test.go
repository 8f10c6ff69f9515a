package tests

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

// solveWithDeferredFinalize lets rank 1 leave early, with the error that it is given.
func solveWithDeferredFinalize(failure error) (err error) {
	must(mpi.Init())
	if arg(0) == "literal" {
		defer func() { _ = mpi.Finalize() }()
	} else {
		defer mpi.Finalize() //nolint:errcheck // As users write it.
	}
	switch world := mpi.World(); {
	case among(arg(1), world.Rank()):
		return failure
	case arg(0) == "unnoticed": // Only the comparison in Finalize finds that a rank has missed this.
		return comm.Bcast(world, []int{1}, 0)
	case arg(0) == "any source":
		return second(comm.Recv(world, []int{0}, comm.AnySource, 0))
	default:
		return world.Barrier()
	}
}

var returnsPastFinalize = define(func() {
	var failure error
	if arg(0) != "no error" {
		failure = io.ErrUnexpectedEOF
	}
	if err := solveWithDeferredFinalize(failure); err != nil {
		fmt.Println("the solver has failed:", err)
		os.Exit(5)
	}
})

func TestDeferredFinalizeGivesWay(t *testing.T) {
	const failed = "the solver has failed: unexpected EOF"
	for _, c := range [][]string{{"direct", "0"}, {"direct", "2"}, {"literal", "12"}, {"any source", "2"}} {
		inEachMode(t, strings.Join(c, " "), func(t *testing.T, mode func(program) program) {
			launch(t, 3, mode(returnsPastFinalize.with(c...))).exits(5).says(failed).times(1, "can never end").times(0, "ended without Finalize")
		})
	}
	t.Run("disagreement", func(t *testing.T) {
		t.Parallel()
		launch(t, 2, returnsPastFinalize.with("unnoticed", "1")).fails().says(failed, "ranks disagree")
	})
	inEachMode(t, "no error", func(t *testing.T, mode func(program) program) {
		launch(t, 3, mode(returnsPastFinalize.with("no error", "1"))).fails().times(1, "can never end")
	})
	t.Run("no restart", func(t *testing.T) {
		t.Parallel()
		startCommand(t, supervised(t, 3, returnsPastFinalize.with("direct", "1"))).wait().exits(5).says(failed).times(0, again)
	})
}
