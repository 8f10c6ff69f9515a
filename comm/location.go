package comm

import (
	"cmp"
	"math"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

var (
	opMinLoc = call.Define("MinLoc", call.Collective)
	opMaxLoc = call.Define("MaxLoc", call.Collective)
)

// MinLoc returns the least of the ranks' integers or floats, and the lowest rank
// that has it. As with [Min], a NaN wins, or is refused beside foreign code. Collective; MPI_Allreduce with MPI_MINLOC.
func MinLoc[T Elem](c *Comm, v T) (least T, rank int, err error) {
	rank, err = c.findExtreme(opMinLoc, native.Min, native.ScalarOf[T](), unsafe.Pointer(&v))
	return v, rank, err
}

// MaxLoc is [MinLoc] for the greatest. Collective; stands for MPI_Allreduce with MPI_MAXLOC.
func MaxLoc[T Elem](c *Comm, v T) (greatest T, rank int, err error) {
	rank, err = c.findExtreme(opMaxLoc, native.Max, native.ScalarOf[T](), unsafe.Pointer(&v))
	return v, rank, err
}

// findExtreme replaces the value with the least or the greatest of all ranks', and returns the rank that has it.
func (c *Comm) findExtreme(op *call.Op, extreme native.Op, element native.Type, value unsafe.Pointer) (rank int, err error) {
	base, buf := c.object().Base(), native.Buffer{Ptr: value, Len: 1, Type: element}
	rank = Undefined
	switch {
	case !extreme.Reduces(element):
		err = c.refuse(op, core.RefuseReduction(extreme, element))
	case base != nil && base.MayMeetForeign() && element.HasPair():
		err = c.object().Move(op.Plain(), buf.Size(), func(b *core.Base) (err error) {
			rank, err = findExtremeAsInC(b, op, extreme, buf)
			return err
		})
	default:
		err = c.compose(op.Plain(), audit.Signature{Type: element}, buf, func(b *core.Base) (err error) {
			rank, err = findExtremeByKey(b, extreme, buf)
			return err
		})
	}
	return rank, err
}

// findExtremeByKey sends the value as an integer that sorts as it does, because the library has no MPI_MINLOC for most types, and loses a NaN.
func findExtremeByKey(b *core.Base, extreme native.Op, value native.Buffer) (rank int, err error) {
	var flip int64
	if extreme == native.Max {
		flip = -1
	}
	key, isNaN := keyOf(value)
	key ^= flip
	if isNaN {
		key = math.MinInt64
	}
	key, rank, err = native.LocateLeast(b.Handle, key, b.Rank)
	if err != nil {
		return Undefined, err
	}
	storeKey(value, key^flip)
	return rank, nil
}

// findExtremeAsInC makes the very call that a member in C would make, so that the two match.
func findExtremeAsInC(b *core.Base, op *call.Op, extreme native.Op, value native.Buffer) (rank int, err error) {
	if err := cmp.Or(core.CheckNaN(extreme, value), b.CheckLevels(core.StepsOfAllreduce)); err != nil {
		return Undefined, err
	}
	// The reduction sets this form apart, so ranks that take different ones are found to disagree.
	if err := b.Announce(&audit.Signature{Op: op, Type: value.Type, Reduction: extreme}); err != nil {
		return Undefined, err
	}
	return native.LocateAsInC(b.Handle, value, extreme, b.Rank)
}

// orderedBits turns a float's bits into an integer of the same order, and is its own inverse. The least and the greatest integer come back as NaN.
func orderedBits(bits int64) int64 { return bits ^ int64(uint64(bits>>63)>>1) }

func keyOf(value native.Buffer) (key int64, isNaN bool) {
	switch value.Type {
	case native.Float32:
		x := float64(*(*float32)(value.Ptr))
		return orderedBits(int64(math.Float64bits(x))), math.IsNaN(x)
	case native.Float64:
		return orderedBits(*(*int64)(value.Ptr)), math.IsNaN(*(*float64)(value.Ptr))
	}
	// An integer goes to the top of the word, where its sign then counts.
	copy((*[8]byte)(unsafe.Pointer(&key))[8-value.Size():], value.Bytes())
	return key ^ biasOf(value.Type), false
}

func storeKey(value native.Buffer, key int64) {
	switch value.Type {
	case native.Float32:
		*(*float32)(value.Ptr) = float32(math.Float64frombits(uint64(orderedBits(key))))
	case native.Float64:
		*(*int64)(value.Ptr) = orderedBits(key)
	default:
		key ^= biasOf(value.Type)
		copy(value.Bytes(), (*[8]byte)(unsafe.Pointer(&key))[8-value.Size():])
	}
}

// biasOf returns the bit to flip so that an unsigned integer sorts as a signed one.
func biasOf(element native.Type) int64 {
	if element.IsUnsigned() {
		return math.MinInt64
	}
	return 0
}
