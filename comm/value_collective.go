package comm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

var (
	opBcastValue     = call.Define("BcastValue", call.Collective).Agreeing()
	opGatherValue    = call.Define("GatherValue", call.Collective).Agreeing()
	opAllgatherValue = call.Define("AllgatherValue", call.Collective).Agreeing()
	opScatterValue   = call.Define("ScatterValue", call.Collective).Agreeing()
)

// BcastValue replaces every other rank's *v with the root's. In all the collectives
// of values, one that cannot be encoded or decoded, or that is beyond value_limit,
// is an error on all ranks. Collective; MPI_Bcast.
func BcastValue[T any](c *Comm, v *T, root int) error {
	return c.compose(inSteps(opBcastValue), audit.Signature{Root: root}, native.Buffer{}, func(b *core.Base) error {
		var parts codec.Parts
		var local error
		if v == nil {
			local = core.Refuse(errhandler.ErrArg, "the pointer is nil")
		} else if b.Rank == root {
			parts, local = codec.EncodeParts(v)
		}
		bytes := []int{parts.Len()}
		if err := native.Broadcast(b.Handle, bytes, root); err != nil {
			return err
		}
		if err := b.ShareError(b.Handle, cmp.Or(local, core.CheckValueLimit(bytes[0]))); err != nil {
			return err
		}
		core.NoteBytesOf(opBcastValue, bytes[0])
		data := parts.Join()
		if b.Rank != root {
			data = make([]byte, bytes[0])
		}
		if err := native.Broadcast(b.Handle, data, root); err != nil {
			return err
		}
		if b.Rank == root {
			return b.ShareError(b.Handle, nil)
		}
		keep, local := codec.Prepare(data, v)
		if err := b.ShareError(b.Handle, local); err != nil {
			return err
		}
		keep()
		return nil
	})
}

// AllgatherValue returns a copy of every rank's v, by rank. Together they must
// take fewer than 2^31 bytes (ErrCount). Collective; MPI_Allgather and MPI_Allgatherv.
func AllgatherValue[T any](c *Comm, v T) ([]T, error) {
	return gatherValue(c, opAllgatherValue, allgatherv, v, 0)
}

// GatherValue is [AllgatherValue] with the result on the root alone. Other ranks
// get nil. Collective; MPI_Gather and MPI_Gatherv.
func GatherValue[T any](c *Comm, v T, root int) ([]T, error) {
	return gatherValue(c, opGatherValue, gatherv, v, root)
}

func gatherValue[T any](c *Comm, op *call.Op, r *row, v T, root int) (values []T, err error) {
	err = c.compose(inSteps(op), audit.Signature{Root: root}, native.Buffer{}, func(b *core.Base) error {
		data, local := codec.Encode(v)
		core.NoteBytesOf(op, len(data))
		counts, err := gatherOneOfEach(b, r, len(data), root)
		if err != nil {
			return err
		}
		if counts != nil {
			local = cmp.Or(local, core.CheckValueLimit(slices.Max(counts)), checkFitsInt32("the encoding of the values", sum(counts)))
		}
		if err := b.ShareError(b.Handle, local); err != nil {
			return err
		}
		parts, err := gatherCounted(b, r, data, counts, root)
		if err == nil {
			values, err = decodeAll[T](b, parts)
		}
		return err
	})
	return values, err
}

// ScatterValue gives rank i a copy of the root's values[i]. Other ranks' values
// are ignored. Collective; MPI_Scatter and MPI_Scatterv.
func ScatterValue[T any](c *Comm, values []T, root int) (mine T, err error) {
	err = c.compose(inSteps(opScatterValue), audit.Signature{Root: root}, native.Buffer{}, func(b *core.Base) error {
		var whole []byte
		var local error
		var counts []int
		if b.Rank == root {
			counts = make([]int, b.Size)
			whole, local = encodeAll(values, counts)
		}
		own := []int{0}
		if err := scatter.launch(b, &native.Collective{Send: native.BufferOf(counts), Recv: native.BufferOf(own), Count: 1, Root: root}); err != nil {
			return err
		}
		if err := b.ShareError(b.Handle, cmp.Or(local, core.CheckValueLimit(own[0]))); err != nil {
			return err
		}
		data := make([]byte, own[0])
		core.NoteBytesOf(opScatterValue, len(data))
		k := native.Collective{Send: native.ScalarsOf(whole), SendCounts: counts, Recv: native.ScalarsOf(data), Count: len(data), Root: root}
		if err := scatterv.launch(b, &k); err != nil {
			return err
		}
		decoded, err := decodeAll[T](b, [][]byte{data})
		if err == nil {
			mine = decoded[0]
		}
		return err
	})
	return mine, err
}

// encodeAll returns the encodings of the values one after another, and stores the length of each in counts.
func encodeAll[T any](values []T, counts []int) (whole []byte, err error) {
	if len(values) != len(counts) {
		return nil, core.Refuse(errhandler.ErrCount, "there are %d values for %d ranks", len(values), len(counts))
	}
	for i, v := range values {
		data, err := codec.Encode(v)
		if err != nil {
			return nil, fmt.Errorf("value %d: %w", i, err)
		}
		whole, counts[i] = append(whole, data...), len(data)
	}
	return whole, checkFitsInt32("the encoding of the values", len(whole))
}

// decodeAll decodes a value from each part. It is collective, so that a failure on one rank is a failure on all.
func decodeAll[T any](b *core.Base, parts [][]byte) (values []T, err error) {
	for i := 0; i < len(parts) && err == nil; i++ {
		var v T
		v, err = codec.Decode[T](parts[i])
		values = append(values, v)
	}
	if err = b.ShareError(b.Handle, err); err != nil {
		return nil, err
	}
	return values, nil
}
