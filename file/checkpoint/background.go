package checkpoint

import (
	"errors"
	"fmt"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

// startBackground stores the last snapshot as a new generation.
func (s *Series) startBackground() {
	done := make(chan struct{})
	s.done, s.onHostsOnly, s.last.backgroundComm = done, 0, &s.backgroundComm
	work := func() {
		defer close(done)
		s.failure = s.storeGeneration(s.last)
		s.base.NoteFailure(s.failure)
		if s.failure != nil {
			s.onHostsOnly = 0
		}
		if core.IsLoss(s.failure) {
			revoke(s.backgroundComm.Handle)
		}
	}
	s.backgroundComm.awaited.Store(core.Serial())
	if core.Serial() {
		work()
	} else {
		go work()
	}
}

// awaitBackground waits for the background work. That ends by itself, whatever the other ranks' programs are doing.
func (s *Series) awaitBackground() {
	s.backgroundComm.awaited.Store(true)
	if s.done != nil {
		<-s.done
	}
}

// interruption tells why the series is of no more use. The background work must be over.
func (s *Series) interruption() error {
	switch {
	case core.IsLoss(s.failure):
		return s.failure
	case s.released:
		return core.Refuse(errhandler.ErrRevoked, "the series belongs to an attempt that was interrupted")
	}
	return s.backgroundComm.interruption()
}

// revoke brings the other ranks out of all their waits in the series.
func (s *Series) revoke() {
	revoke(s.backgroundComm.Handle)
	revoke(s.base.Handle)
}

// storeGeneration is the background work. It writes to the hosts if they can be used, and to the folder if that is due or they cannot.
func (s *Series) storeGeneration(taken *snapshot) error {
	number, err := s.nextNumber(taken.session)
	if err != nil {
		return err
	}
	if s.hosts == nil || s.hosts.givenUp {
		return s.storeInFolder(taken, number)
	}
	local := &hostGeneration{hosts: s.hosts, number: number, memory: taken.memory}
	err = taken.writeTo(local, taken.layout, nil)
	switch {
	case core.IsLoss(err), errors.Is(err, core.ErrAborting):
		return err
	case err != nil:
		s.hosts.giveUp(taken.session, err)
		return s.storeInFolder(taken, number)
	}
	s.onHostsOnly = number
	if err := taken.onFirstRank(func() error { return s.folder.noteComplete(candidate{number, true}, local.content) }); err != nil {
		return err
	}
	// An interrupted Save uses its number up, which must not skip the folder's turn.
	every := int64(s.config.Every)
	if number/every > s.folder.newest/every {
		return s.storeInFolder(taken, number)
	}
	return nil
}

// nextNumber has the first rank reserve a generation's number, and gives it to all.
func (s *Series) nextNumber(current *session) (int64, error) {
	number := []int64{0}
	err := current.onFirstRank(func() (err error) {
		s.folder.claim.OnHosts = s.folder.claim.OnHosts || s.hosts != nil
		number[0], err = s.folder.reserve()
		return err
	})
	if err == nil {
		err = combine(current, number, native.Max)
	}
	return number[0], err
}

func (s *Series) storeInFolder(taken *snapshot, number int64) error {
	file := &sharedFile{target: s.folder.pathOf(number), stripes: stripesFor(s.config.Stripes, checkpointfile.LayOut(taken.layout), taken.Size)}
	if err := taken.writeTo(file, taken.layout, nil); err != nil {
		return err
	}
	isNewContent := s.onHostsOnly != number // Otherwise the hosts have had it first.
	s.folder.newest, s.inFolder, s.onHostsOnly = max(s.folder.newest, number), number, 0
	if s.hosts != nil && s.hosts.givenUp {
		s.hosts.remove(func(hostFile) bool { return true })
	}
	return taken.onFirstRank(func() error {
		content := s.folder.claim.Content
		if isNewContent {
			content = uint64(checkpointfile.Sum(0, fmt.Append(nil, taken.layout))) // The layout has the checksums of the data.
		}
		delete(s.folder.damaged, number)
		if err := s.folder.noteComplete(candidate{number, false}, content); err != nil {
			return err
		}
		s.folder.prune(number, s.config.Keep)
		return nil
	})
}
