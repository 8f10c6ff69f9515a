package comm

import (
	"fmt"
	"math"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/exact"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// ExactSum adds float64 without rounding, so its result has the same bits for any order of
// the terms, number of ranks and library. The zero value is 0, and is cheap enough to declare
// in every step. A copy is a sum of its own. One goroutine at a time may add to it.
type ExactSum struct{ sum exact.Sum }

var opExactSum = call.Define("ExactSum.Allreduce", call.Collective)

// Add adds the terms. It is fastest with a long slice. Local; no MPI call.
func (s *ExactSum) Add(terms ...float64) { s.sum.Add(terms) }

// AddProducts adds each a[i]*b[i], which is first rounded to a float64 on every
// architecture. It panics if the lengths differ. Local; no MPI call.
func (s *ExactSum) AddProducts(a, b []float64) {
	if len(a) != len(b) {
		panic(fmt.Sprintf("ExactSum.AddProducts: a has %d elements and b has %d", len(a), len(b)))
	}
	s.sum.AddProducts(a, b)
}

// Allreduce returns the sum of all ranks' terms, rounded once to the nearest float64, and leaves
// s as it is. Only that rounding can overflow. A NaN, or infinities of both signs, give NaN, and
// terms that are all -0 give -0. With an error the result is NaN. Collective; one MPI_Allreduce of integers.
func (s *ExactSum) Allreduce(c *Comm) (float64, error) {
	if s == nil {
		return math.NaN(), c.refuse(opExactSum, core.Refuse(errhandler.ErrArg, "the sum is nil"))
	}
	var words exact.Words
	buf := native.ScalarsOf(words[:])
	err := c.compose(opExactSum.Plain(), audit.Signature{}, buf, func(b *core.Base) error {
		if err := b.CheckLevels(core.StepsOfAllreduce); err != nil {
			return err
		}
		s.sum.Store(&words)
		return native.ShortAllreduce(b.Handle, buf, buf, native.Sum)
	})
	if err != nil {
		return math.NaN(), err
	}
	return words.Round(), nil
}
