package comm

import (
	"errors"
	"fmt"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/audit"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/native"
)

// isPlain tells whether a message needs no closer look.
func isPlain(b *core.Base, peer, tag int) bool {
	return uint(peer) < uint(b.Size) && uint(tag) <= uint(core.MaxTag()) && !core.Checking()
}

func prepareSend(b *core.Base, buf native.Buffer, dest, tag int) error {
	err := checkDest(b, dest, tag)
	if err != nil || !core.Checking() {
		return err
	}
	if err = (audit.Use{Reads: buf}).Check(); err == nil {
		label(b, buf, dest, tag)
	}
	return err
}

func prepareRecv(b *core.Base, buf native.Buffer, source, tag int) error {
	if err := checkSource(b, source, tag); err != nil || !core.Checking() {
		return err
	}
	return audit.Use{Writes: buf}.Check()
}

func checkDest(b *core.Base, dest, tag int) error {
	return checkEnvelope(b, "dest", dest, dest == ProcNull, tag, false)
}

func checkSource(b *core.Base, source, tag int) error {
	return checkEnvelope(b, "source", source, source == ProcNull || source == AnySource, tag, tag == AnyTag)
}

func checkEnvelope(b *core.Base, noun string, peer int, specialPeer bool, tag int, specialTag bool) error {
	if !specialPeer {
		if err := b.CheckRank(errhandler.ErrRank, noun, peer); err != nil {
			return err
		}
	}
	if !specialTag && uint(tag) > uint(core.MaxTag()) {
		return core.Refuse(errhandler.ErrTag, "tag %s is outside 0..%d", core.Spell(tag), core.MaxTag())
	}
	return nil
}

func errOverlap() error {
	return core.Refuse(errhandler.ErrBuffer, "the send and receive buffers overlap")
}

func explainTruncation(err error, buf native.Buffer) error {
	var failure *errhandler.Error
	if errors.As(err, &failure) && failure.Class == errhandler.ErrTruncate {
		failure.Err = fmt.Errorf("it is longer than the buffer of %d %v", buf.Len, buf.Type)
	}
	return err
}

// labelPatience is how long a label may lag behind its message.
const labelPatience = 10 * time.Millisecond

func label(b *core.Base, buf native.Buffer, dest, tag int) {
	if core.Comparing() && dest != ProcNull && b.Members[dest] >= 0 {
		audit.Label(b.ID, int(b.Members[dest]), tag, buf)
	}
}

func verifyLabel(b *core.Base, buf native.Buffer, got native.Status) error {
	if got.Bytes == 0 || b.Members[got.Source] < 0 {
		return nil
	}
	patience := labelPatience
	if b.Shared() {
		patience = 0 // A foreign sender makes no label.
	}
	return audit.VerifyLabel(b.ID, int(b.Members[got.Source]), got.Tag, buf.Bytes()[:got.Bytes], buf.Type, patience)
}

func hashOf(numbers []int) int {
	digest := uint64(len(numbers))
	for _, n := range numbers {
		digest = audit.Mix(digest, uint64(n))
	}
	return audit.Hashed(digest)
}
