package group

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/causes"
	"github.com/mpiguard/mpiguard/internal/calls/hashing"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

// Agree gives every member the error of the lowest one that has one, by collectives
// on comm. The second result is a failure of the exchange itself.
func (id *Identity) Agree(comm native.Handle, local error) (agreed, err error) {
	local = id.OrInjectedErr(local)
	// A first cause on any rank goes before what may only follow from it.
	lowest := [1]int32{int32(2 * id.Size)}
	if local != nil {
		lowest[0] = int32(id.Rank)
		if causes.IsSecondary(local) {
			lowest[0] += int32(id.Size)
		}
	}
	if err := native.Combine(comm, lowest[:], native.Min); err != nil || int(lowest[0]) == 2*id.Size {
		return nil, err
	}
	if lowest[0] < 0 || int(lowest[0]) > 2*id.Size {
		return nil, errOutOfStep()
	}
	return id.share(comm, int(lowest[0])%id.Size, local)
}

// OrInjectedErr returns err, or the injected failure if err is nil. Either way, that is used up.
func (id *Identity) OrInjectedErr(err error) error {
	if id.InjectedErr != nil {
		err, id.InjectedErr = cmp.Or(err, id.InjectedErr), nil
	}
	return err
}

func errOutOfStep() error {
	return &errhandler.Error{Class: errhandler.ErrNotSame, Err: errors.New("another rank is in a different collective")}
}

// ShareBytes gives every member the data of the one member that passes any. It makes no broadcast,
// since that could take the message of a user's Bcast which only its root has made.
func ShareBytes(comm native.Handle, data []byte) ([]byte, error) {
	length := []int{len(data)}
	if err := native.Combine(comm, length, native.Max); err != nil {
		return nil, err
	}
	shared := make([]byte, length[0])
	copy(shared, data)
	return shared, native.Combine(comm, shared, native.BitXor)
}

// encodeError encodes a user's error. If its methods panic, the other ranks still get an answer.
func encodeError(comm native.Handle, local error) (data []byte) {
	defer func() {
		if data == nil {
			_, _ = ShareBytes(comm, wire.Encode(wire.FailureOf(errors.New("its error panicked when it was described"))))
		}
	}()
	return wire.Encode(wire.FailureOf(local))
}

func (id *Identity) share(comm native.Handle, root int, local error) (agreed, err error) {
	failed, err := id.listRanks(comm, local != nil)
	if err != nil {
		return nil, err
	}
	var data []byte
	if id.Rank == root && local != nil {
		data = encodeError(comm, local)
	}
	if data, err = ShareBytes(comm, data); err != nil {
		return nil, err
	}
	failure, err := wire.Decode[wire.Failure](data)
	if err != nil {
		return nil, errOutOfStep()
	}
	result := &errhandler.Error{Class: failure.Class(), Rank: int(id.Members[root])}
	for _, rank := range failed {
		result.Ranks = append(result.Ranks, int(id.Members[rank]))
	}
	who := fmt.Sprint("rank ", result.Rank)
	others := len(result.Ranks) - 1
	if others > 0 {
		who = fmt.Sprintf("%s (and %d more)", who, others)
	}
	result.Err = fmt.Errorf("%s: %w", who, failure)
	return result, nil
}

// ShareError is Agree for a caller that treats both of its errors alike.
func (id *Identity) ShareError(comm native.Handle, local error) error {
	agreed, err := id.Agree(comm, local)
	return cmp.Or(err, agreed)
}

// CompareArguments is ShareError that also fails if the members' numbers are not all the same. What names them in the error.
func (id *Identity) CompareArguments(local error, what string, numbers ...int) error {
	local = id.OrInjectedErr(local)
	digest := hashing.Digest(numbers)
	highest := [...]int64{int64(digest), ^int64(digest), 0}
	if local != nil {
		highest[2] = 1
	}
	err := native.Combine(id.Handle, highest[:], native.Max)
	switch {
	case err != nil:
		return err
	case highest[2] != 0:
		return id.ShareError(id.Handle, local)
	case highest[0] == ^highest[1]:
		return nil
	}
	first := [...]uint64{digest}
	if err := native.Broadcast(id.Handle, first[:], 0); err != nil {
		return err
	}
	if first[0] != digest {
		local = &errhandler.Error{Class: errhandler.ErrNotSame, Err: fmt.Errorf("%s is not the first rank's", what)}
	}
	return id.ShareError(id.Handle, local)
}
