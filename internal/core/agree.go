package core

import (
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/wire"
)

// Agree gives every member the error of the lowest one that has one, over the
// communicator line. The second result is a failure of the exchange itself.
func (id *Identity) Agree(line native.Handle, local error) (agreed, err error) {
	lowest := [1]int32{int32(id.Size)}
	if local != nil {
		lowest[0] = int32(id.Rank)
	}
	vote := native.Collective{Pattern: native.Allreduce, Recv: native.BufferOf(lowest[:]), Count: 1, Op: native.Min, InPlace: true}
	if err := vote.Run(line); err != nil || int(lowest[0]) == id.Size {
		return nil, err
	}
	if lowest[0] < 0 || int(lowest[0]) > id.Size {
		return nil, Refuse(errhandler.ErrNotSame, "another rank is in a different collective")
	}
	return id.share(line, int(lowest[0]), local)
}

func (id *Identity) share(line native.Handle, root int, local error) (agreed, err error) {
	failed, err := native.GatherAll(line, id.Size, local != nil)
	if err != nil {
		return nil, err
	}
	var data []byte
	if id.Rank == root && local != nil {
		data = wire.Encode(wire.FailureOf(local))
	}
	if data, err = native.BroadcastBytes(line, data, root); err != nil {
		return nil, err
	}
	failure, err := wire.Decode[wire.Failure](data)
	if err != nil {
		return nil, Refuse(errhandler.ErrNotSame, "another rank is in a different collective")
	}
	result := &errhandler.Error{Class: failure.Class(), Rank: int(id.Members[root])}
	for rank, did := range failed {
		if did {
			result.Ranks = append(result.Ranks, int(id.Members[rank]))
		}
	}
	who := fmt.Sprint("rank ", result.Rank)
	if others := len(result.Ranks) - 1; others > 0 {
		who = fmt.Sprintf("%s (and %d more)", who, others)
	}
	result.Err = fmt.Errorf("%s: %w", who, failure)
	return result, nil
}

// Settle is Agree for a caller that treats both of its errors alike.
func (id *Identity) Settle(line native.Handle, local error) error {
	agreed, err := id.Agree(line, local)
	if err != nil {
		return err
	}
	return agreed
}
