package checkpoint

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/group"
	"github.com/mpiguard/mpiguard/internal/native"
)

// quietLine is the communicator on which a series works beside the solver. The libraries' own waits spin,
// which would take half of the solver's core, so all calls on it are nonblocking, and its waits sleep.
//
// Hang reports do not see these waits. They end without the program's help, so they can be no
// part of a deadlock, and they must not hide one. What they move counts as progress.
type quietLine struct {
	// Identity is a copy, since the original belongs to the collective that the program is in.
	group.Identity
	// awaited says that the program is waiting for the line's work, and so has no use for the core.
	awaited atomic.Bool
	// giveUpAt ends a wait, unless it is zero.
	giveUpAt time.Time
	// cutShort says that the library may still have a request on the line, and memory of ours.
	cutShort atomic.Bool
}

const (
	shortestNap = 50 * time.Microsecond
	longestNap  = 10 * time.Millisecond
	// A long message moves only while both ends poll, so its wait begins with a nanosecond awake for so many bytes.
	bytesPerNanosecond = 4
	// eagerWait is how long an awaited line polls without a nap.
	eagerWait = 5 * time.Millisecond
)

// interruption tells why the line's work must stop. A nil line never stops.
func (l *quietLine) interruption() error {
	switch {
	case l == nil:
		return nil
	case core.Aborting():
		return core.Refuse(errhandler.ErrProcAborted, "%w", core.ErrAborting)
	case !native.ULFM():
		return nil
	case native.Revoked(l.Handle):
		return core.Refuse(errhandler.ErrRevoked, "the series was interrupted")
	}
	dead, _ := native.Failed(l.Handle, false)
	if len(dead) > 0 {
		return core.Refuse(errhandler.ErrProcFailed, "rank %d has died", l.Members[dead[0]])
	}
	return nil
}

// revoke brings the other ranks out of their waits on the line.
func (l *quietLine) revoke() {
	if native.ULFM() && !core.Aborting() {
		_ = native.Revoke(l.Handle) // That fails only if it has been done already.
	}
}

// await waits for a request that moves so many bytes. After a failure the library may still have it.
func (l *quietLine) await(r *native.Request, bytes int) (err error) {
	defer func() {
		if err != nil {
			l.cutShort.Store(true)
		}
	}()
	steps := native.Test
	if bytes > 0 {
		steps |= native.Spin
	}
	for began := time.Now(); !r.Done(); {
		if !l.giveUpAt.IsZero() && time.Now().After(l.giveUpAt) {
			l.revoke()
		}
		if err := l.interruption(); err != nil {
			return err
		}
		native.BetweenAgreements(func() { r.Advance(steps) })
		if !r.Done() {
			l.pause(time.Since(began), bytes)
		}
	}
	// A call that a death or a revocation has cut short can claim success.
	return cmp.Or(l.interruption(), r.Err())
}

func (l *quietLine) pause(waited time.Duration, bytes int) {
	awake, longest := time.Duration(bytes/bytesPerNanosecond), longestNap
	if l.awaited.Load() {
		awake, longest = eagerWait, shortestNap
	}
	if waited < awake {
		native.Yield()
		return
	}
	time.Sleep(min(max(waited/8, shortestNap), longest))
}

// combine is MPI_Allreduce in place, on the line if the session has one.
func combine[T any](s *session, values []T, op native.Op) error {
	if s.quiet == nil {
		return native.Combine(s.Handle, values, op)
	}
	return combineOnLine(s.quiet, values, op)
}

func combineOnLine[T any](l *quietLine, values []T, op native.Op) error {
	if err := l.interruption(); err != nil || len(values) == 0 {
		return err
	}
	combination := native.BeginCombine(l.Handle, values, op)
	if err := l.await(&combination.Request, 0); err != nil {
		combination.Abandon()
		return err
	}
	return combination.Wait()
}

// shareError gives every rank the same outcome.
func (l *quietLine) shareError(local error) error {
	// Counting the successes fails safely if a rank's part is missing from the sum.
	succeeded := []int{0}
	if local == nil {
		succeeded[0] = 1
	}
	if err := combineOnLine(l, succeeded, native.Sum); err != nil || succeeded[0] == l.Size {
		return err
	}
	return l.ShareError(l.Handle, local) // All ranks have just met, so this wait is short.
}
