package checkpoint

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/group"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// backgroundComm is the communicator on which a series works beside the solver. The libraries' own waits spin,
// which would take half of the solver's core, so all calls on it are nonblocking, and its waits sleep.
//
// Hang reports do not see these waits. They end without the program's help, so they can be no
// part of a deadlock, and they must not hide one. What they move counts as progress.
type backgroundComm struct {
	// Identity is a copy, since the original belongs to the collective that the program is in.
	group.Identity
	// awaited says that the program is waiting for the communicator's work, and so has no use for the core.
	awaited atomic.Bool
	// giveUpAt ends a wait, unless it is zero.
	giveUpAt time.Time
	// cutShort says that the library may still have a request on the communicator, and memory of ours.
	cutShort atomic.Bool
}

const (
	shortNap, longNap = 50 * time.Microsecond, 10 * time.Millisecond
	// spanInC is how long a wait naps without coming back to Go.
	spanInC = 50 * time.Millisecond
	// eagerWait is how long an awaited communicator polls without a nap.
	eagerWait = 5 * time.Millisecond
)

// interruption tells why the communicator's work must stop. A nil communicator never stops.
func (c *backgroundComm) interruption() error {
	switch {
	case c == nil:
		return nil
	case core.Aborting():
		return core.Refuse(errhandler.ErrProcAborted, "%w", core.ErrAborting)
	case !native.ULFM():
		return nil
	case native.Revoked(c.Handle):
		return core.Refuse(errhandler.ErrRevoked, "the series was interrupted")
	}
	dead, _ := native.Failed(c.Handle, false)
	if len(dead) > 0 {
		return core.Refuse(errhandler.ErrProcFailed, "rank %d has died", c.Members[dead[0]])
	}
	return nil
}

// revoke brings the other ranks out of their waits on a communicator, under ULFM. A zero handle is none.
func revoke(handle native.Handle) {
	if handle != 0 && native.ULFM() && !core.Aborting() {
		_ = native.Revoke(handle) // That fails only if it has been done already.
	}
}

// await waits for a request that moves so many bytes. After a failure the library may still have it.
func (c *backgroundComm) await(r *native.Request, bytes int) (err error) {
	defer func() {
		if err != nil {
			c.cutShort.Store(true)
		}
	}()
	for began := time.Now(); !r.Done(); {
		if !c.giveUpAt.IsZero() && time.Now().After(c.giveUpAt) {
			revoke(c.Handle)
		}
		if err := c.interruption(); err != nil {
			return err
		}
		c.poll(r, time.Since(began), bytes > 0)
	}
	call.NoteProgress()
	// A call that a death or a revocation has cut short can claim success.
	return cmp.Or(c.interruption(), r.Err())
}

// poll tests the request, and rests for longer the longer it has waited.
//
// A long message moves only while both of its ends poll. But on a rank that has one core, a goroutine that sleeps beside
// a busy one wakes only every 10 ms or so, which would move a few megabytes a second. So short naps are taken in C.
func (c *backgroundComm) poll(r *native.Request, waited time.Duration, hasData bool) {
	awaited := c.awaited.Load()
	polled := native.BetweenAgreements(func() {
		switch {
		case awaited && waited < eagerWait:
			r.Advance(native.Test | native.Spin)
			native.Yield()
		case awaited, waited < spanInC:
			r.TestBetweenNaps(shortNap, spanInC)
		case hasData:
			r.TestBetweenNaps(min(waited/1000, longNap), spanInC)
		default:
			r.Advance(native.Test)
		}
	})
	if !r.Done() && (!polled || !awaited && !hasData) {
		time.Sleep(longNap)
	}
}

// combine is MPI_Allreduce in place. It uses the background communicator if the session has one.
func combine[T any](s *session, values []T, op native.Op) error {
	if s.backgroundComm == nil {
		return native.Combine(s.Handle, values, op)
	}
	return combineInBackground(s.backgroundComm, values, op)
}

func combineInBackground[T any](c *backgroundComm, values []T, op native.Op) error {
	err := c.interruption()
	if err != nil || len(values) == 0 {
		return err
	}
	combination := native.BeginCombine(c.Handle, values, op)
	if err := c.await(&combination.Request, 0); err != nil {
		combination.Abandon()
		return err
	}
	return combination.Wait()
}

// shareError gives every rank the same outcome.
func (c *backgroundComm) shareError(local error) error {
	// Counting the successes fails safely if a rank's part is missing from the sum.
	succeeded := []int{0}
	if local == nil {
		succeeded[0] = 1
	}
	err := combineInBackground(c, succeeded, native.Sum)
	if err != nil || succeeded[0] == c.Size {
		return err
	}
	return c.ShareError(c.Handle, local) // All ranks have just met, so this wait is short.
}
