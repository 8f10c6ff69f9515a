package core

import (
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// This file decides what may be done on an object whose other members may make their calls from C.

// AmongPeers tells whether all members are known to be mpiguard programs.
func (b *Base) AmongPeers() bool { return config.Peers && !b.HasForeign() }

// MayMeetForeign tells whether a collective may be matched by a plain call of MPI, from which it must then not differ.
func (b *Base) MayMeetForeign() bool { return (!b.AmongPeers() || b.Shared()) && b.Size > 1 }

// RefuseForeign refuses a collective that is more than one plain call of MPI, if a member is known to be foreign.
func (b *Base) RefuseForeign() error {
	if !b.HasForeign() {
		return nil
	}
	return Refuse(errhandler.ErrUnsupportedOperation,
		"it needs every member to be an mpiguard program, and the setting peers leaves some out; use a communicator of the peers alone, from Split")
}

// AnnounceOwn is Announce for a collective that sends traffic of our own, and so must refuse foreign members.
func (b *Base) AnnounceOwn(s *audit.Signature) error {
	if err := b.RefuseForeign(); err != nil {
		return err
	}
	return b.Announce(s)
}

// Operation returns what the library is to run for op. A call from C has the library's
// own, and the library may choose another algorithm for one of ours.
func (b *Base) Operation(op native.Op, element native.Type) native.Op {
	switch {
	case !b.MayMeetForeign():
		return op.KeepingNaN(element)
	case b.SeenByAll():
		return op
	}
	return op.AsInC(element)
}

const besideForeign = "with a foreign member, with peers=off, or on a communicator that is shared with foreign code"

// CheckReduction refuses one of so many elements that could go wrong if a member made it from C. All members come to one answer.
func (b *Base) CheckReduction(op native.Op, element native.Type, count int) error {
	switch {
	case !b.MayMeetForeign():
	case op.Miscombines(element, count) && !b.SeenByAll():
		return Refuse(errhandler.ErrOp, "this library gets %v of %v wrong, and mpiguard's own cannot serve %s; use int32 or int64, or a communicator that only mpiguard uses",
			op, element, besideForeign)
	case count > native.ReductionPiece:
		return Refuse(errhandler.ErrCount, "a reduction of more than %d elements goes in pieces, which it cannot %s", native.ReductionPiece, besideForeign)
	}
	return nil
}

// CheckNaN refuses a NaN that op, as the library is to run it, could drop from the result.
func CheckNaN(op native.Op, operands native.Buffer) error {
	if !op.MayLoseNaN(operands) {
		return nil
	}
	return Refuse(errhandler.ErrArg, "an operand is NaN, which the library's %v could lose; mpiguard's own cannot serve in a window, %s", op, besideForeign)
}
