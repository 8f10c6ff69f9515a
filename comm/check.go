package comm

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// isPlain tells whether a message has an ordinary peer, tag and type while check is off, so that it needs none of the checks below.
func isPlain(b *core.Base, element native.Type, peer, tag int) bool {
	return uint(peer) < uint(b.Size) && uint(tag) <= uint(core.MaxTag()) && !element.Refused() && !core.Checking()
}

// usedPart returns as much of buf as a message for peer uses. The rest may overlap any other buffer.
func usedPart(buf native.Buffer, peer int) native.Buffer {
	if peer == ProcNull {
		buf.Len = 0
	}
	return buf
}

func checkSend(b *core.Base, element native.Type, dest, tag int) error {
	return cmp.Or(element.Check(), checkEnvelope(b, "dest", dest, dest == ProcNull, tag, false))
}

func checkRecv(b *core.Base, element native.Type, source, tag int) error {
	return cmp.Or(element.Check(), checkEnvelope(b, "source", source, source == ProcNull || source == AnySource, tag, tag == AnyTag))
}

// checkUse refuses, with check=on, buffers that a pending request holds.
func checkUse(use audit.Use) error {
	if !core.Checking() {
		return nil
	}
	return use.Check()
}

func prepareSend(b *core.Base, buf native.Buffer, dest, tag int) error {
	err := checkSend(b, buf.Type, dest, tag)
	if err == nil {
		err = checkUse(audit.Use{Reads: usedPart(buf, dest)})
	}
	if err == nil {
		sendTypeNote(b, buf, dest, tag)
	}
	return err
}

func prepareRecv(b *core.Base, buf native.Buffer, source, tag int) error {
	if err := checkRecv(b, buf.Type, source, tag); err != nil {
		return err
	}
	return checkUse(audit.Use{Writes: usedPart(buf, source)})
}

// sendMode adds to a send's mode what the library needs to know of dest. With check=strict, no send is buffered.
func sendMode(b *core.Base, dest int, mode native.Mode) native.Mode {
	if core.Strict() {
		mode |= native.Synchronous
	}
	if dest == b.Rank {
		return mode | native.ToSelf
	}
	return mode
}

func checkEnvelope(b *core.Base, noun string, peer int, specialPeer bool, tag int, specialTag bool) error {
	if !specialPeer {
		if err := b.CheckRank(errhandler.ErrRank, noun, peer); err != nil {
			return err
		}
	}
	if !specialTag && uint(tag) > uint(core.MaxTag()) {
		return core.Refuse(errhandler.ErrTag, "tag %s is outside 0..%d", core.FormatRankOrTag(tag), core.MaxTag())
	}
	return nil
}

func errOverlap() error {
	return core.Refuse(errhandler.ErrBuffer, "the send and receive buffers overlap")
}

func explainTruncation(err error, buf native.Buffer, got native.Status) error {
	var failure *errhandler.Error
	if !errors.As(err, &failure) || failure.Class != errhandler.ErrTruncate {
		return err
	}
	length := ""
	if got.Bytes > max(buf.Size(), 1) && buf.Type.Divides(got.Bytes) { // Some libraries tell only how much they have kept.
		length = fmt.Sprintf(", of %d elements,", buf.Type.Count(got.Bytes))
	}
	failure.Err = fmt.Errorf("the message from %d, tag %d%s is longer than the buffer of %d %v", got.Source, got.Tag, length, buf.Len, buf.Type)
	return err
}

// sendTypeNote tells the receiver, with check=on, which type a message has, since MPI itself does not compare the types.
func sendTypeNote(b *core.Base, buf native.Buffer, dest, tag int) {
	if audit.Comparing() && dest != ProcNull && peerlist.Peers().Has(int(b.Members[dest])) {
		audit.SendTypeNote(b.ID, int(b.Members[dest]), tag, buf)
	}
}

func expectTypeNote(b *core.Base, buf native.Buffer, source int) {
	if buf.Len > 0 && source != ProcNull && source != b.Rank {
		audit.ExpectTypeNote()
	}
}

func verifyTypeNote(b *core.Base, buf native.Buffer, got native.Status) error {
	if got.Bytes == 0 || !peerlist.Peers().Has(int(b.Members[got.Source])) {
		return nil
	}
	return audit.VerifyTypeNote(b.ID, int(b.Members[got.Source]), got.Tag, buf.Bytes()[:got.Bytes], buf.Type, b.Shared())
}
