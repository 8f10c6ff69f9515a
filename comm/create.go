package comm

import (
	"math"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/call"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

var (
	opDup         = call.Define("Dup", call.Collective)
	opSplit       = call.Define("Split", call.Collective)
	opSplitShared = call.Define("SplitShared", call.Collective)
	opCreate      = call.Define("Create", call.Collective)
	opFree        = call.Define("Free", call.Collective)
)

// Dup returns a communicator of the same ranks, whose messages never mix with
// c's. Collective; MPI_Comm_dup.
func (c *Comm) Dup() (*Comm, error) {
	return c.derive(opDup, func(b *core.Base) (native.Handle, error) {
		if err := b.Announce(&audit.Signature{Op: opDup}); err != nil {
			return 0, err
		}
		return native.Dup(b.Handle)
	})
}

// Split returns the communicator of the ranks that give the same color, ordered
// by key. The color [Undefined] gives nil. Collective; MPI_Comm_split.
func (c *Comm) Split(color, key int) (*Comm, error) {
	return c.derive(opSplit, func(b *core.Base) (native.Handle, error) {
		switch {
		case color != Undefined && uint(color) > math.MaxInt32:
			return 0, core.Refuse(errhandler.ErrArg, "color %s is not Undefined, and is outside 0..%d", core.Spell(color), math.MaxInt32)
		case key < math.MinInt32 || key > math.MaxInt32:
			return 0, core.Refuse(errhandler.ErrArg, "key %d is outside %d..%d", key, math.MinInt32, math.MaxInt32)
		}
		if err := b.Announce(&audit.Signature{Op: opSplit}); err != nil {
			return 0, err
		}
		return native.Split(b.Handle, color, key)
	})
}

// SplitShared returns the communicator of the ranks that can share memory with
// this one. Collective; MPI_Comm_split_type with MPI_COMM_TYPE_SHARED.
func (c *Comm) SplitShared() (*Comm, error) {
	return c.derive(opSplitShared, func(b *core.Base) (native.Handle, error) {
		if err := b.Announce(&audit.Signature{Op: opSplitShared}); err != nil {
			return 0, err
		}
		return native.SplitShared(b.Handle)
	})
}

// Create returns the communicator of the listed ranks of c, in that order, and
// nil on the others. All ranks give the same list. Collective; stands for MPI_Comm_create.
func (c *Comm) Create(ranks []int) (*Comm, error) {
	return c.derive(opCreate, func(b *core.Base) (native.Handle, error) {
		color, key := Undefined, 0
		listed := make([]bool, b.Size)
		for i, rank := range ranks {
			if err := b.CheckRank(errhandler.ErrRank, "rank", rank); err != nil {
				return 0, err
			}
			if listed[rank] {
				return 0, core.Refuse(errhandler.ErrRank, "rank %d is listed twice", rank)
			}
			if listed[rank] = true; rank == b.Rank {
				color, key = 0, i
			}
		}
		if err := b.Announce(&audit.Signature{Op: opCreate, Count: hashOf(ranks)}); err != nil {
			return 0, err
		}
		return native.Split(b.Handle, color, key)
	})
}

func (c *Comm) derive(op *call.Op, create func(*core.Base) (native.Handle, error)) (*Comm, error) {
	var made *Comm
	err := c.object().Do(op.Plain(), func(b *core.Base) error {
		handle, err := create(b)
		if err != nil {
			return err
		}
		id, err := b.Derive(handle, op == opDup)
		if err != nil || handle == 0 {
			return err
		}
		child := new(Comm)
		if err = child.object().Open(child, id, op.Name, "", c.Errhandler()); err == nil {
			made = child
		}
		return err
	})
	return made, err
}

// Free ends the communicator. Requests on it still complete. If the ranks have
// disagreed on its collectives, the job ends with a report. On an adopted
// communicator it only gives back the owner's handler. Collective; MPI_Comm_free.
func (c *Comm) Free() error { return c.object().Free(opFree, nil, (*core.Base).FreeHandle) }
