package campaign

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/tests/foreign"
)

// These steps make their calls from C.
var (
	ringInC       = kind{"C ring", false, fromC(turn.ringInC, turn.ring)}
	collectiveInC = kind{"C collective", false, fromC(turn.collectiveInC, turn.collective)}
	requestsInC   = kind{"C requests", true, fromC(turn.requestsInC, turn.requests)}
	partInC       = kind{"C part", true, fromC(turn.partInC, nil)}
)

// moveToC replaces about half of the steps, so that the program keeps its size.
func (p *plan) moveToC(random *rand.Rand) {
	for _, s := range p.all {
		if s == p.slow || random.IntN(2) == 0 {
			continue
		}
		if s.kind.nests {
			s.kind = pick(random, &requestsInC, &partInC)
		} else {
			s.kind = pick(random, &ringInC, &collectiveInC, &collectiveInC)
		}
		if s.kind != &partInC { // A Dup or a Split takes one language.
			s.goRanks = pick(random, 0, 0b01010101, uint8(random.Uint32()))
		}
	}
}

// isInPartOfC reports whether the step with that id is inside a communicator that C has made.
func isInPartOfC(steps []*step, id int, inside bool) bool {
	for _, s := range steps {
		if s.id == id && inside || isInPartOfC(s.inner, id, inside || s.kind == &partInC) {
			return true
		}
	}
	return false
}

// fromC returns a step that all ranks make from C, except its goRanks. With
// check, Go's calls have messages of their own beside them, which C cannot match.
func fromC(inC func(turn, foreign.Comm) error, inGo func(turn) error) func(turn) error {
	return func(t turn) error {
		fint, err := t.c.Fortran() // Go's ranks need this too, to use the library's own operations.
		if err != nil {
			return err
		}
		if t.isInGo() {
			return inGo(t)
		}
		return inC(t, foreign.Comm(fint))
	}
}

func (t turn) isInGo() bool {
	return t.goRanks>>t.rank()&1 == 1 && cmp.Or(os.Getenv("MPIGUARD_CHECK"), "off") == "off"
}

func (t turn) neighbours(c foreign.Comm) foreign.Ring {
	return foreign.Ring{Comm: c, To: t.next(), From: t.previous(), Tag: t.id}
}

func (t turn) ringInC(c foreign.Comm) error {
	ring, mine, got := t.neighbours(c), t.dataOf(t.rank()), t.room()
	send, receive := func() error { return ring.Send(mine) }, func() error { return ring.Recv(got) }
	var err error
	switch {
	case t.variant/8%2 == 0 || t.c.Size() == 1:
		err = ring.Sendrecv(mine, got)
	case t.rank() == t.root():
		err = inOrder(send, receive)
	default:
		err = inOrder(receive, send)
	}
	return t.expect(err, got, t.dataOf(t.previous()))
}

func (t turn) requestsInC(c foreign.Comm) error {
	wait, err := t.neighbours(c).Post(t.dataOf(t.rank()))
	if err != nil {
		return err
	}
	if err := t.performInner(); err != nil {
		return err
	}
	got, err := wait()
	return t.expect(err, got, t.dataOf(t.previous()))
}

func (t turn) collectiveInC(c foreign.Comm) error {
	mine := t.dataOf(t.rank())
	switch t.whichCollective() {
	case bcast:
		return t.expect(c.Bcast(mine, t.root()), mine, t.dataOf(t.root()))
	case allreduce:
		return t.expectSum(c.Allreduce(mine, operation(t, foreign.OpSum, foreign.OpMax)), mine, t.c.Size())
	case scan:
		return t.expectSum(c.Scan(mine, operation(t, foreign.OpSum, foreign.OpMax)), mine, t.rank()+1)
	case allgather:
		all := make([]int, t.length*t.c.Size())
		return t.expect(c.Allgather(mine, all), all[t.root()*t.length:][:t.length], t.dataOf(t.root()))
	case barrier:
		return c.Barrier()
	}
	return t.collective() // C has no WindingDown.
}

// partInC does the inner steps, of either language, on a communicator that C makes and frees.
func (t turn) partInC(c foreign.Comm) (err error) {
	colors, rank, size := t.variant/8%4, t.rank(), t.c.Size()
	if colors == 0 {
		c, err = c.Dup()
	} else {
		color := rank % colors
		t.path += fmt.Sprint("-part", color)
		c, err = c.Split(color, -rank)
		size = (size - color + colors - 1) / colors
		rank = size - 1 - rank/colors
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Free()) }()
	if t.c, err = comm.FromFortran(f2c.Fint(c)); err != nil {
		return err
	}
	if err := t.expect(nil, []int{t.rank(), t.c.Size()}, []int{rank, size}); err != nil {
		return err
	}
	return t.performInner()
}

const abortCode = 56

func abortInC(c *comm.Comm) error {
	fint, err := c.Fortran()
	if err == nil {
		foreign.Do("Abort", fint, abortCode, 0)
	}
	return err
}
