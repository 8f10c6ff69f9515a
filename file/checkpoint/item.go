package checkpoint

import (
	"unsafe"

	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/block"
	"github.com/mpiguard/mpiguard/internal/storage/item"
)

// Item is something to save or load. All ranks list the same items in the same
// order. Except in an [Encoded] or a [PerRank], the elements are of any type without pointers.
type Item struct{ spec *item.Spec }

// Array is this rank's part of an array, which is all ranks' parts in rank order. Local; no MPI call.
func Array[T any](name string, part []T) Item {
	return Item{item.Of(name, item.Array, func() []T { return part })}
}

// Value is one value, such as the step, which every rank loads. All ranks must hold the same, or rank 0
// alone may use it, while the others hold zero or what they have loaded. Otherwise [Save] is ErrNotSame. Local; no MPI call.
func Value[T any](name string, value *T) Item {
	spec := item.Of(name, item.Value, func() []T { return unsafe.Slice(value, 1) })
	spec.HasNilPointer = value == nil
	return Item{spec}
}

// Block is this rank's box of an array of any number of dimensions, which part holds
// with the last one varying fastest. It is stored in the whole array's order, so it
// loads on any other decomposition. The ranks' boxes must neither overlap nor leave
// a gap (ErrDims). Local; no MPI call.
func Block[T any](name string, part []T, b file.Block) Item {
	spec := item.Of(name, item.Block, func() []T { return part })
	spec.Block = block.New(spec.Type.Size(), b.Shape, b.Start, b.Count)
	return Item{spec}
}

// Share is an [Array] whose length changes, such as particles. [Save] takes *part as
// it is then, and [Load] sets it to an even share of the whole. Local; no MPI call.
func Share[T any](name string, part *[]T) Item {
	spec := item.Of(name, item.Share, func() []T { return *part })
	spec.HasNilPointer = part == nil
	spec.Resize = func(elements int) ([]byte, func()) {
		room := *part
		if len(room) != elements { // What lies beyond its length may be another slice's.
			room = make([]T, elements)
		}
		return native.BufferOf(room).Bytes(), func() { *part = room }
	}
	return Item{spec}
}

// Encoded is a [Value] of any type that comm.SendValue takes, up to the value_limit setting. [Load] replaces
// all of *v. A type that has only gained fields loads, and one that has lost any is ErrType. Local; no MPI call.
func Encoded[T any](name string, v *T) Item { return Item{item.OfVariable(name, item.Encoded, v)} }

// PerRank is an [Encoded] that each rank has for itself, such as a random generator.
// On another number of ranks, [Load] is ErrCount. Local; no MPI call.
func PerRank[T any](name string, v *T) Item { return Item{item.OfVariable(name, item.PerRank, v)} }
