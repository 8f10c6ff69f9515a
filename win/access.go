package win

import (
	"cmp"
	"math"
	"unsafe"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

var (
	opPut            = call.Define("Put", call.Targets)
	opGet            = call.Define("Get", call.Targets)
	opAccumulate     = call.Define("Accumulate", call.Targets)
	opFetchAndOp     = call.Define("FetchAndOp", call.Targets)
	opCompareAndSwap = call.Define("CompareAndSwap", call.Targets)
)

// Put starts to copy buf into the target's memory, from the element offset on.
// Leave buf alone until the access is complete. Not collective; MPI_Put.
func Put[T any](w *Win, buf []T, target, offset int) error {
	return w.access(opPut, native.Put, native.BufferOf(buf), target, offset, 0)
}

// Get starts to copy the target's memory, from the element offset on, into buf.
// Read buf once the access is complete. Not collective; MPI_Get.
func Get[T any](w *Win, buf []T, target, offset int) error {
	return w.access(opGet, native.Get, native.BufferOf(buf), target, offset, 0)
}

// Accumulate is [Put] that combines each element with the target's, atomically.
// It also takes [comm.Replace]. A NaN for Min or Max is ErrArg, since the library could lose it. Not collective; MPI_Accumulate.
func Accumulate[T comm.Elem](w *Win, buf []T, target, offset int, op comm.Op) error {
	return w.access(opAccumulate, native.Accumulate, native.BufferOf(buf), target, offset, native.Op(op))
}

// FetchAndOp combines operand with one element of a locked target, atomically,
// and returns what the element held. It also takes [comm.Replace] and
// [comm.NoOp]. Not collective; MPI_Fetch_and_op and MPI_Win_flush.
func FetchAndOp[T comm.Elem](w *Win, operand T, target, offset int, op comm.Op) (T, error) {
	cell := []T{1: operand}
	err := w.access(opFetchAndOp, native.FetchAndOp, native.BufferOf(cell[:1]), target, offset, native.Op(op))
	return cell[0], err
}

// CompareAndSwap stores replacement in one element of a locked target if it
// equals expected, atomically, and returns what the element held. It takes
// integers and bool. Not collective; MPI_Compare_and_swap and MPI_Win_flush.
func CompareAndSwap[T comm.Elem](w *Win, expected, replacement T, target, offset int) (T, error) {
	cell := []T{1: replacement, 2: expected}
	err := w.access(opCompareAndSwap, native.CompareAndSwap, native.BufferOf(cell[:1]), target, offset, 0)
	return cell[0], err
}

// access checks an access, pins its buffer until it is complete, and gives it to the library.
func (w *Win) access(op *call.Op, access native.Access, buf native.Buffer, target, offset int, combine native.Op) error {
	return w.object().Move(op.With(target, 0), buf.Size(), func(b *core.Base) error {
		err := checkOperation(access, combine, buf.Type)
		if err != nil || target == native.ProcNull {
			return err
		}
		if err := b.CheckRank(errhandler.ErrRank, "target", target); err != nil {
			return err
		}
		displacement, err := w.locate(b, buf, target, offset)
		if err == nil && combine != 0 {
			err = core.CheckNaN(combine, operandsOf(access, buf))
		}
		if err != nil {
			return err
		}
		fetches := access == native.FetchAndOp || access == native.CompareAndSwap
		e := &w.epochs
		e.Lock()
		if fetches {
			err = e.checkLocked(target)
		}
		if err == nil {
			buf, err = e.pin(buf, target, access != native.Get && !fetches && !core.Strict())
		}
		switch {
		case err != nil, buf.Len == 0:
		case !holdsBack(b):
			err = access.Run(b.Handle, buf, target, displacement, combine)
		case fetches: // It must follow the earlier Accumulates.
			err = cmp.Or(issueHeldBack(b.Handle, e.takeHeldBack(target)))
			if err == nil {
				err = access.Run(b.Handle, buf, target, displacement, combine)
			}
		default:
			what := accessRange{Name: op.Name, Access: access, Op: combine, Start: offset, End: offset + buf.Len, Origin: whoami.Rank()}
			err = e.holdBack(heldAccess{accessRange: what, buf: buf, target: target, at: displacement})
		}
		e.Unlock()
		if err != nil || !fetches {
			return err
		}
		return w.synchronize(b, native.Flush, target, func(e *epochs) error { return e.checkLocked(target) }, nil)
	})
}

// operandsOf returns the operands of an access that combines. The buffer of FetchAndOp is the result, and its operand lies just behind that.
func operandsOf(access native.Access, buf native.Buffer) native.Buffer {
	if access == native.FetchAndOp {
		buf.Ptr = unsafe.Add(buf.Ptr, buf.Size())
	}
	return buf
}

func checkOperation(access native.Access, op native.Op, element native.Type) error {
	switch {
	case element.Refused():
		return element.Check()
	case access == native.CompareAndSwap && !native.LogicalAnd.Reduces(element):
		return core.Refuse(errhandler.ErrType, "it takes integers and bool, not %v", element)
	case access == native.Put, access == native.Get, access == native.CompareAndSwap:
	case op == native.Replace, op == native.NoOp && access == native.FetchAndOp:
	case native.MiscombinesInWindows(op, element):
		return core.Refuse(errhandler.ErrUnsupportedOperation, "this library gets %v on %v wrong in a window; use a signed type", op, element)
	case !op.Reduces(element):
		return core.RefuseReduction(op, element)
	}
	return nil
}

func (w *Win) checkType(element native.Type) error {
	if element != w.element && (element.Refused() || element.Hash() != w.element.Hash()) {
		return core.Refuse(errhandler.ErrType, "the window holds %v, not %v", w.element, element)
	}
	return nil
}

// locate checks the range, and gives the offset in the library's unit.
func (w *Win) locate(b *core.Base, buf native.Buffer, target, offset int) (int, error) {
	if b.Adopted {
		return w.locateAdopted(b, buf, target, offset)
	}
	if err := w.checkType(buf.Type); err != nil {
		return 0, err
	}
	theirs := w.parts.of(target)
	return theirs.displacement(offset, buf.Type), checkRange(buf.Len, offset, target, theirs.length)
}

// locateAdopted is locate for a window that foreign code made. The other ranks' sizes and units are unknown, so it assumes this rank's unit.
func (w *Win) locateAdopted(b *core.Base, buf native.Buffer, target, offset int) (int, error) {
	size := buf.Type.Size()
	length := math.MaxInt / size
	if target == b.Rank {
		length = w.own.Bytes / size
	}
	if err := checkRange(buf.Len, offset, target, length); err != nil {
		return 0, err
	}
	if offset*size%w.own.Unit != 0 {
		return 0, core.Refuse(errhandler.ErrDisp, "element %d of %v is not at a multiple of the window's unit of %d bytes", offset, buf.Type, w.own.Unit)
	}
	return offset * size / w.own.Unit, nil
}

func checkRange(count, offset, target, length int) error {
	if offset < 0 || offset > length-count {
		return core.Refuse(errhandler.ErrRMARange, "%d elements at offset %d do not fit the %d of rank %d", count, offset, length, target)
	}
	return nil
}
