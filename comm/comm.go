// Package comm has communicators, and the messages, collectives and requests on
// them. Calls that take a buffer are generic functions. Its elements can be of any
// type without pointers, structs and arrays included; another is ErrType. The
// predefined reductions take [Elem], and the value calls any Go value.
//
// Every failure goes to the communicator's handler, which by default aborts the
// job with a report; if the handler returns, so does the call, with an
// [*errhandler.Error]. Arguments are checked before the library sees them, so a
// mistake has the same class on every MPI library.
//
// Any goroutine may make any call, but a communicator takes one collective at a
// time: a second is [errhandler.ErrBusy].
package comm

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/f2c"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// The special ranks, tags and colors. None is -1, so rank-1 on rank 0 is an error.
const (
	AnySource = -1<<30 - 1 // receive from any rank
	ProcNull  = -1<<30 - 2 // a peer with which every message succeeds at once
	AnyTag    = -1<<30 - 3 // receive with any tag
	Undefined = -1<<30 - 4 // the color of a rank that joins no part of a split
)

// Elem is the types that an [Op] can combine: the scalars that have no pointer.
type Elem interface {
	~bool | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Comm is a communicator. The first ones come from mpi.Run, mpi.World and mpi.Self.
type Comm struct {
	common core.Object[*Comm]
}

var family = core.NewFamily[*Comm](native.KindComm, errhandler.Fatal, (*Comm).object)

var (
	opRank       = call.Define("Rank", call.Local)
	opSize       = call.Define("Size", call.Local)
	opWorldRanks = call.Define("WorldRanks", call.Local)
	opMaxTag     = call.Define("MaxTag", call.Local)
	opAgree      = call.Define("Agree", call.Collective)
)

func (c *Comm) object() *core.Object[*Comm] {
	if c == nil {
		return nil
	}
	return &c.common
}

// Rank returns this process's rank, also after Free or Finalize. Local; MPI_Comm_rank.
func (c *Comm) Rank() int {
	rank, _ := c.object().Place(opRank)
	return rank
}

// Size returns the number of ranks, also after Free or Finalize. Local; MPI_Comm_size.
func (c *Comm) Size() int {
	_, size := c.object().Place(opSize)
	return size
}

// WorldRanks returns a new slice with each member's rank in the world, in the order of their ranks
// in c, also after Free or Finalize. Local; stands for MPI_Group_translate_ranks and MPI_Comm_compare.
func (c *Comm) WorldRanks() []int {
	_, size := c.object().Place(opWorldRanks)
	if size == 0 {
		return nil
	}
	ranks := make([]int, size)
	for i, member := range c.object().Base().Members {
		ranks[i] = int(member)
		if member < 0 { // Foreign code has joined another job to this one.
			ranks[i] = Undefined
		}
	}
	return ranks
}

// MaxTag returns the largest tag, which is at least 32767. Local; MPI_TAG_UB.
func (c *Comm) MaxTag() (limit int) {
	_ = c.object().Do(opMaxTag.Plain(), func(*core.Base) error { limit = core.MaxTag(); return nil })
	return limit
}

// Name returns the name that reports use. Until SetName, it gives the Go line
// that made the communicator. Local; MPI_Comm_get_name.
func (c *Comm) Name() string { return c.object().Name() }

// SetName names the communicator on this rank. Local; MPI_Comm_set_name.
func (c *Comm) SetName(name string) error { return c.object().SetName(name) }

// Errhandler returns the handler, which needs no Free. Local; MPI_Comm_get_errhandler.
func (c *Comm) Errhandler() *errhandler.Handler { return c.object().Errhandler() }

// SetErrhandler attaches h, which communicators made from c later inherit.
// Local; MPI_Comm_set_errhandler.
func (c *Comm) SetErrhandler(h *errhandler.Handler) error { return c.object().SetErrhandler(h) }

// CallErrhandler raises err as if a call on c had failed, and returns it. Nil
// does nothing. Local; MPI_Comm_call_errhandler.
func (c *Comm) CallErrhandler(err error) error { return c.object().CallErrhandler(err) }

// Index returns the integer that [FromIndex] takes. It is never reused. Local; no MPI call.
func (c *Comm) Index() f2c.Index { return c.object().Index() }

// FromIndex returns the communicator at index. One that was freed is ErrFreed. Local; no MPI call.
func FromIndex(index f2c.Index) (*Comm, error) { return family.FromIndex(index) }

// Fortran returns the integer by which Fortran and C know the communicator.
// Their failed calls on it reach its handler. Local; MPI_Comm_c2f.
func (c *Comm) Fortran() (f2c.Fint, error) { return c.object().Fortran() }

// FromFortran returns the communicator that has the given integer. One that
// foreign code made is adopted: it gets the default handler, unless it had
// MPI_ERRORS_RETURN, and its owner still frees it. Local; MPI_Comm_f2c.
func FromFortran(fint f2c.Fint) (*Comm, error) {
	return family.FromFortran(fint, func(native.Handle) (*Comm, *core.Object[*Comm], error) {
		c := new(Comm)
		return c, c.object(), nil
	})
}

// Agree makes a failure on some ranks a failure on all. If any rank passes an
// error, every rank gets an [*errhandler.Error] with the class and text of the
// lowest such rank's, and all their world ranks in Ranks. That error calls no
// handler. Collective; one small MPI_Allreduce when all is well.
func (c *Comm) Agree(local error) error {
	var agreed error
	err := c.object().DoComposed(opAgree.Plain(), func(b *core.Base) (err error) {
		agreed, err = b.Agree(b.Handle, local)
		return err
	})
	if err != nil || agreed == nil {
		return err
	}
	return core.CallError(opAgree.Name, c.Name(), agreed)
}
