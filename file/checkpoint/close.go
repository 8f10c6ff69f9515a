package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

var opSeriesClose = call.Define("Series.Close", call.Closes).Agreeing()

// panicWait is how long a rank that panics in ulfm.Run waits in Close, in case all recover. It must be shorter
// than the proof of a hang, which would end the job where the panic is only to end this rank.
const panicWait = time.Second

// Close waits for the last Save, brings that generation to the folder, removes the hosts' copies, and gives up the claim.
// Since programs defer it, a failure that no other call has returned is also printed, and Finalize then ends the job with
// status 1. In an attempt that ulfm.Run has interrupted, it only lets go, and leaves the hosts' copies for the next one.
// Finalize closes a series that is still open. Collective; MPI_Comm_free.
func (s *Series) Close() error {
	if s == nil || s.comm == nil {
		return raise(opSeriesClose, "", errNoSeries())
	}
	defer core.EndWhole(s.base.BeginWhole(opSeriesClose.Plain())) // The profile counts the Free as a part of it.
	panicking := traceback.Panicking()
	outcome := make(chan error, 1)
	err := core.ObjectOf(s.comm).TryOrGiveUp(opSeriesClose.Plain(), panicking, func(*core.Base) error {
		s.inCall.Lock()
		defer s.inCall.Unlock()
		if s.closed {
			return errClosed()
		}
		outcome <- s.close(panicking)
		if s.failure != nil && !core.IsLoss(s.failure) && s.base.Rank == 0 { // The program may yet recover from a death.
			fmt.Fprint(os.Stderr, report.Format(core.CallError(opSeriesClose.Name, s.name, s.failure).Error()+"; the job will end with status 1", nil))
		}
		return nil
	})
	if err != nil {
		return raise(opSeriesClose, s.name, err)
	}
	err = <-outcome
	// The communicator of a series that has failed stays, so that Finalize finds it.
	if s.failure == nil {
		err = cmp.Or(err, s.comm.Free())
	}
	return raise(opSeriesClose, s.name, err)
}

// close is the work of Close and of Finalize. It leaves a failure that must end the job in s.failure.
func (s *Series) close(panicking bool) error {
	s.closed = true
	defer s.release()
	if s.isInterrupted() {
		s.revoke()
	}
	s.awaitBackground()
	err := s.interruption()
	if err == nil && !s.isInterrupted() {
		err = s.closeTogether(panicking)
	}
	s.base.NoteFailure(err)
	if core.IsLoss(err) {
		s.revoke()
	}
	err = cmp.Or(s.failure, err)
	if s.onHostsOnly != 0 {
		s.failure = err
	}
	if s.isExcused(err) || errors.Is(err, core.ErrAborting) {
		s.failure = nil
	}
	return err
}

// isExcused tells whether the program deals with a failure in another way. One that recovers
// by itself has met the death on its own communicator, or has revoked or shrunk that.
func (s *Series) isExcused(failure error) bool {
	return s.isInterrupted() || core.IsLoss(failure) && (s.parent.Broken() || s.parent.Repaired.Load())
}

// isInterrupted tells whether ulfm.Run is known to drop the attempt that the series belongs to.
func (s *Series) isInterrupted() bool {
	scope := s.base.Scope
	if scope == nil || scope.Completed.Load() {
		return false
	}
	return scope.Abandoned.Load() || native.ULFM() && (scope.Broken.Load() || scope.Cancelled.Load())
}

// closeTogether is the collective part of close, which an interrupted series skips.
func (s *Series) closeTogether(panicking bool) error {
	if panicking && native.ULFM() && s.base.Scope != nil {
		s.backgroundComm.giveUpAt = time.Now().Add(panicWait)
	}
	// The ranks meet on the background communicator, where no other call can match this one. If one rank's error has led
	// to its deferred Close, the others are waiting elsewhere. The watchdog proves that, and lets this rank return its error.
	s.base.Join()
	err := s.backgroundComm.shareError(s.base.OrInjectedErr(nil))
	s.backgroundComm.giveUpAt = time.Time{}
	if err != nil || s.failure != nil {
		return err
	}
	if s.onHostsOnly != 0 {
		if err := s.storeOnHostsOnly(); err != nil {
			return err
		}
	}
	// The hosts keep a generation that this job could not load, or has not tried to.
	if s.hosts != nil && s.hosts.newest <= s.inFolder {
		s.hosts.removeAll()
		// Hosts that this job lacks may have a later one.
		c := s.folder.claim
		if c != nil && c.Begun <= s.inFolder {
			c.OnHosts = false
		}
	}
	s.release()
	return s.backgroundComm.shareError(nil) // Now any rank may open the series again.
}

// storeOnHostsOnly brings the last generation from the hosts to the folder.
func (s *Series) storeOnHostsOnly() (err error) {
	if s.last == nil {
		if s.last, err = s.hosts.snapshotOf(s.session(), s.onHostsOnly, &s.room); err != nil {
			return err
		}
	}
	s.last.backgroundComm = &s.backgroundComm
	return s.storeInFolder(s.last, s.onHostsOnly)
}

// release lets go of the files and the memory. The background work must be over.
func (s *Series) release() {
	if s.released {
		return
	}
	s.released, s.last = true, nil
	stillInUse := s.backgroundComm.cutShort.Load()
	if stillInUse {
		s.base.SetInternalComm(0) // Open MPI crashes if a communicator is freed under a nonblocking collective.
	}
	s.folder.claim.release()
	s.room.free(stillInUse)
	if s.hosts != nil {
		s.hosts.close(stillInUse)
	}
}

// background is a series as Finalize and another Open see it.
type background Series

func (b *background) Finish() error {
	s := (*Series)(b)
	s.inCall.Lock()
	defer s.inCall.Unlock()
	if !s.closed {
		defer s.base.Track(opSeriesClose.Plain())()
		_ = s.close(false) // What matters of it is in s.failure.
	}
	if s.failure == nil || s.isExcused(s.failure) {
		return nil
	}
	return withSubject(fmt.Sprintf("the last Save of series %q has failed", s.name), s.failure)
}

func (b *background) ReleaseIfInterrupted() {
	s := (*Series)(b)
	if !s.inCall.TryLock() {
		return
	}
	defer s.inCall.Unlock()
	if s.released || !s.isInterrupted() && s.backgroundComm.interruption() == nil {
		return
	}
	s.revoke()
	s.awaitBackground()
	s.release()
}
