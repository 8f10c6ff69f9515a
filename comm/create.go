package comm

import (
	"math"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/leak"
	"github.com/mpiguard/mpiguard/internal/calls/native"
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
	return c.derive(opDup, nil, func(b *core.Base) (native.Handle, error) { return native.Dup(b.Handle) })
}

// Split returns the communicator of the ranks that give the same color, ordered
// by key. The color [Undefined] gives nil. Collective; MPI_Comm_split.
func (c *Comm) Split(color, key int) (*Comm, error) {
	check := func(*core.Base) error {
		switch {
		case color != Undefined && uint(color) > math.MaxInt32:
			return core.Refuse(errhandler.ErrArg, "color %s is not Undefined, and is outside 0..%d", core.FormatRankOrTag(color), math.MaxInt32)
		case key < math.MinInt32 || key > math.MaxInt32:
			return core.Refuse(errhandler.ErrArg, "key %d is outside %d..%d", key, math.MinInt32, math.MaxInt32)
		}
		return nil
	}
	return c.derive(opSplit, check, func(b *core.Base) (native.Handle, error) { return native.Split(b.Handle, color, key) })
}

// SplitShared returns the communicator of the ranks that can share memory with
// this one. Collective; MPI_Comm_split_type with MPI_COMM_TYPE_SHARED.
func (c *Comm) SplitShared() (*Comm, error) {
	return c.derive(opSplitShared, nil, func(b *core.Base) (native.Handle, error) { return native.SplitShared(b.Handle) })
}

// Create returns the communicator of the listed ranks of c, in that order, and
// nil on a rank that is not listed. All ranks of a list give that same list;
// others may give other lists. Collective; MPI_Comm_create, or among peers, MPI_Comm_split.
func (c *Comm) Create(ranks []int) (*Comm, error) {
	check := func(b *core.Base) error { return checkRankList(b, ranks) }
	return c.derive(opCreate, check, func(b *core.Base) (native.Handle, error) {
		key := slices.Index(ranks, b.Rank)
		switch {
		case !b.AmongPeers() && key < 0:
			return native.Create(b.Handle, nil)
		case !b.AmongPeers():
			return native.Create(b.Handle, ranks)
		}
		if err := compareLists(b, ranks); err != nil {
			return 0, err
		}
		if key < 0 {
			return native.Split(b.Handle, Undefined, 0)
		}
		return native.Split(b.Handle, ranks[0], key)
	})
}

func checkRankList(b *core.Base, ranks []int) error {
	listed := make([]bool, b.Size)
	for _, rank := range ranks {
		if err := b.CheckRank(errhandler.ErrRank, "rank", rank); err != nil {
			return err
		}
		if listed[rank] {
			return core.Refuse(errhandler.ErrRank, "rank %d is listed twice", rank)
		}
		listed[rank] = true
	}
	return nil
}

// compareLists makes sure that all ranks of this rank's list have given that same list. It is collective.
func compareLists(b *core.Base, ranks []int) error {
	lists, err := native.GatherAll(b.Handle, b.Size, audit.HashOf(ranks))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(ranks, func(rank int) bool { return lists[rank] != lists[b.Rank] })
	if i >= 0 {
		err = core.Refuse(errhandler.ErrNotSame, "it lists rank %d, which gives another list", ranks[i])
	}
	return b.ShareError(b.Handle, err)
}

// derive is the collective that makes a communicator from c. Check, unless it is nil, may refuse the arguments before the call is announced.
func (c *Comm) derive(op *call.Op, check func(*core.Base) error, create func(*core.Base) (native.Handle, error)) (made *Comm, err error) {
	err = c.object().Do(op.Plain(), func(b *core.Base) error {
		if check != nil {
			if err := check(b); err != nil {
				return err
			}
		}
		if err := b.Announce(&audit.Signature{Op: op}); err != nil {
			return err
		}
		handle, err := create(b)
		if err == nil {
			made, err = core.NewChild(c, handle, op == opDup, op.Name)
		}
		return err
	})
	return made, err
}

// Free ends the communicator. Requests on it still complete, and persistent ones can
// still be started; the library's communicator ends with the last of them. It waits for no
// other rank. If the ranks have disagreed on its collectives, the job ends with a report soon
// after all have freed it. On an adopted communicator it only gives back the owner's handler.
// Collective; MPI_Comm_free.
func (c *Comm) Free() error {
	return c.object().Free(opFree, nil, func(b *core.Base) error {
		leak.NoteMessages(b)
		return freeAfterRequests(b)
	})
}
