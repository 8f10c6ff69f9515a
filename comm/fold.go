package comm

import (
	"cmp"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opAllreduceFunc = call.Define("AllreduceFunc", call.Collective).Agreeing()
	opReduceFunc    = call.Define("ReduceFunc", call.Collective).Agreeing()
)

// AllreduceFunc is [Allreduce] with a Go function, which must be associative. Its a
// always comes from lower ranks than its b, so it need not commute. The grouping
// depends on the number of ranks alone, and every rank gets the same bits. A panic
// in combine is an ordinary one. Collective; MPI_Send and MPI_Recv along a tree, and MPI_Bcast.
func AllreduceFunc[T any](c *Comm, send, recv []T, combine func(a, b T) T) error {
	return fold(c, opAllreduceFunc, allreduce, send, recv, combine, 0)
}

// ReduceFunc is [AllreduceFunc] with the result on the root alone. Other ranks' recv
// is ignored. Collective; MPI_Send and MPI_Recv along a tree.
func ReduceFunc[T any](c *Comm, send, recv []T, combine func(a, b T) T, root int) error {
	return fold(c, opReduceFunc, reduce, send, recv, combine, root)
}

// fold makes the reduction of the row like, with combine in place of an Op.
func fold[T any](c *Comm, op *call.Op, like *row, send, recv []T, combine func(a, b T) T, root int) error {
	k := native.Collective{Send: native.BufferOf(send), Recv: native.BufferOf(recv), Root: root}
	return c.compose(inSteps(op), audit.Signature{Root: root, Type: k.Send.Type, Count: len(send)}, k.Send, func(b *core.Base) error {
		local := cmp.Or(like.planSameShape(b, &k), checkUse(audit.Use{Writes: k.Recv}))
		if combine == nil {
			local = core.Refuse(errhandler.ErrArg, "the function is nil")
		}
		if err := b.EnsureInternalComm(); err != nil {
			return err
		}
		// This makes sure that no rank will be left waiting in the tree.
		if err := b.CompareArguments(local, "the length or type of send", len(send), int(k.Send.Type.Hash())); err != nil {
			return err
		}
		result, err := reduceUpTree(b, send, combine)
		switch {
		case err != nil:
		case like.root == noRoot:
			if b.Rank == 0 {
				copy(recv, result)
			}
			err = native.Broadcast(b.InternalComm(), recv, 0)
		case b.Rank == root && root == 0:
			copy(recv, result)
		case b.Rank == 0:
			err = native.Send(b.InternalComm(), native.BufferOf(result), root, 0, native.Standard)
		case b.Rank == root:
			_, err = native.Recv(b.InternalComm(), k.Recv, 0, 0)
		}
		return b.RevokeInternalCommAfter(err)
	})
}

// reduceUpTree combines ever longer runs of ranks, and gives rank 0 the result.
func reduceUpTree[T any](b *core.Base, send []T, combine func(a, b T) T) ([]T, error) {
	var theirs []T
	ours := send
	for distance := 1; distance < b.Size; distance *= 2 {
		if b.Rank&distance != 0 {
			return nil, native.Send(b.InternalComm(), native.BufferOf(ours), b.Rank-distance, 0, native.Standard)
		}
		if b.Rank+distance >= b.Size {
			continue
		}
		if theirs == nil {
			ours, theirs = slices.Clone(send), make([]T, len(send))
		}
		if _, err := native.Recv(b.InternalComm(), native.BufferOf(theirs), b.Rank+distance, 0); err != nil {
			return nil, err
		}
		for i := range ours {
			ours[i] = combine(ours[i], theirs[i])
		}
	}
	return ours, nil
}
