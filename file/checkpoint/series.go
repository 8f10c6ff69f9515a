package checkpoint

import (
	"cmp"
	"crypto/rand"
	"path/filepath"
	"sync"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/audit"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

var (
	opOpen       = call.Define("checkpoint.Open", call.Collective).Agreeing()
	opSeriesSave = call.Define("Series.Save", call.Collective).Agreeing()
	opSeriesWait = call.Define("Series.Wait", call.Collective).Agreeing()
)

// Config is the options of a [Series]. The numbers must be the same on all ranks, and all or none must have a Local.
type Config struct {
	// Keep is how many generations stay in the folder. 0 means 2.
	Keep int
	// Local is a folder on each host's own disk or memory, such as /dev/shm. Each generation
	// goes there, and a copy of each rank's part goes to another host. "" means none.
	Local string
	// Every counts only with Local. If it is n, only each nth generation, and the last, is also written to the folder. 0 means 1.
	Every int
	// Stripes is the number of Lustre's servers that share a generation. 0 means as many as suit its size.
	Stripes int
}

// Series is a folder of checkpoints, called generations, which are saved in the background.
// Its calls are collective, so only one goroutine at a time may make them.
type Series struct {
	config Config
	// name is the folder as the program has spelled it.
	name string
	// comm is the series' private communicator, and base is its untyped part. Parent is that of the program's communicator.
	comm           *comm.Comm
	base, parent   *core.Base
	backgroundComm backgroundComm

	// inCall is held during a call. The rest belongs to the background work while
	// there is any, and otherwise to the holder of this lock.
	inCall sync.Mutex
	// done is closed once the background work is over, and is nil if there has been none.
	done   chan struct{}
	folder folder
	// hosts is nil without Local.
	hosts *hosts
	room  arena
	// last is the snapshot in room, or nil.
	last *snapshot
	// These are generations' numbers, or zero: the newest that the folder is known to have whole,
	// and one that is on the hosts alone, which Close must bring there.
	inFolder, onHostsOnly int64
	// failure is the last Save's, until a call has returned it.
	failure error
	// released says that the series has let go of its files, and closed that the program has called Close.
	released, closed bool
}

// Open claims the series in the folder, which all ranks must share, and makes the folder if need be. The generations
// there are plain checkpoints, whose names sort by age. If a job that lives has it open, that is ErrFileInUse.
// The series has a communicator of its own, and outlives c. Collective; MPI_Comm_dup.
func (config Config) Open(c *comm.Comm, folder string) (*Series, error) {
	for _, b := range core.Objects() {
		task := b.Background()
		if task != nil {
			task.ReleaseIfInterrupted()
		}
	}
	s := &Series{config: config, name: folder}
	err := core.ObjectOf(c).TryComposed(opOpen.Over(call.LongCollective), func(b *core.Base) (err error) {
		if err := b.CompareArguments(s.takeConfig(), "the Config", s.config.Keep, s.config.Every, s.config.Stripes, min(len(config.Local), 1)); err != nil {
			return err
		}
		if s.comm, err = core.DupPrivate(c, opOpen.Name); err != nil {
			return err
		}
		s.parent, s.base = b, core.ObjectOf(s.comm).Base()
		return s.open()
	})
	if s.comm == nil {
		return nil, raise(opOpen, folder, err)
	}
	if err := cmp.Or(err, s.comm.SetErrhandler(errhandler.Return), s.comm.SetName("series "+report.OneLine(folder))); err != nil {
		s.abandonOpen(err)
		return nil, raise(opOpen, folder, err)
	}
	s.base.SetBackground((*background)(s))
	return s, nil
}

// takeConfig checks the Config and fills in its defaults. It makes the paths absolute, since the program may change its working folder during a Save.
func (s *Series) takeConfig() (err error) {
	c := &s.config
	switch {
	case s.name == "":
		return core.Refuse(errhandler.ErrBadFile, "the folder's path is empty")
	case c.Keep < 0 || c.Every < 0:
		return core.Refuse(errhandler.ErrArg, "Keep is %d and Every is %d, and neither may be negative", c.Keep, c.Every)
	case c.Stripes < 0 || c.Stripes > maxStripes:
		return core.Refuse(errhandler.ErrArg, "%d stripes are outside 0..%d", c.Stripes, maxStripes)
	}
	c.Keep, c.Every = cmp.Or(c.Keep, 2), cmp.Or(c.Every, 1)
	s.folder = folder{damaged: map[int64]bool{}}
	s.folder.path, err = filepath.Abs(s.name)
	if err != nil || c.Local == "" {
		return err
	}
	c.Local, err = filepath.Abs(c.Local)
	return err
}

func (s *Series) open() (err error) {
	b := s.base
	s.backgroundComm.Identity = b.Identity
	if s.backgroundComm.Handle, err = b.DupInternalComm(); err != nil {
		return err
	}
	b.SetInternalComm(s.backgroundComm.Handle)
	var state folderState
	if b.Rank == 0 {
		state, err = s.folder.open()
		state.Opening = rand.Text()
	}
	if err := b.ShareError(b.Handle, err); err != nil {
		return err
	}
	data, err := native.BroadcastBytes(b.Handle, wire.Encode(state), 0)
	if err == nil {
		state, err = wire.Decode[folderState](data)
	}
	if err != nil {
		return err
	}
	s.folder.newest = state.Newest
	if core.Serial() && b.Rank == 0 {
		report.Warn("MPI runs below MPI_THREAD_MULTIPLE, so each Save of a series returns only once it is complete")
	}
	if s.config.Local == "" {
		return nil
	}
	s.hosts = &hosts{opening: state.Opening}
	return s.hosts.open(s.session(), s.config.Local, state)
}

func (s *Series) abandonOpen(failure error) {
	s.base.NoteFailure(failure)
	if core.IsLoss(failure) {
		s.revoke()
	}
	s.release()
	_ = s.comm.Free() // The first failure is the one that counts.
}

func (s *Series) session() *session { return &session{Base: s.base, path: s.name} }

// call is the preamble of Save, Wait, Load and List. It runs work once the background work is over and all ranks have come.
func (s *Series) call(op *call.Op, work func(*session) error) error {
	if s == nil || s.comm == nil {
		return raise(op, "", errNoSeries())
	}
	return raise(op, s.name, core.ObjectOf(s.comm).Try(op.Over(call.LongCollective), func(b *core.Base) (err error) {
		s.inCall.Lock()
		defer s.inCall.Unlock()
		if s.closed {
			return errClosed()
		}
		defer func() {
			if core.IsLoss(err) {
				s.revoke() // A rank that has not met the death would wait for this one.
				s.failure, s.onHostsOnly = nil, 0
			}
		}()
		s.awaitBackground()
		if err := s.interruption(); err != nil {
			return err
		}
		if err := b.Announce(&audit.Signature{Op: op}); err != nil {
			return err
		}
		if err := b.CompareArguments(nil, "the call", int(op.Code)); err != nil {
			return err
		}
		return work(s.session())
	}))
}

func errNoSeries() error {
	return core.Refuse(errhandler.ErrFile, "the series is nil, or was not made by Open")
}

func errClosed() error { return core.Refuse(errhandler.ErrFreed, "it was closed earlier") }

// Save copies the items, compares the ranks as the function [Save] does, and returns. The new generation is then
// written in the background, while the program may use its communicator and change its memory. Save first waits for
// the previous one. If that has failed, it returns that failure on all ranks, and saves nothing. The copy is used
// again, and stays until Close. Below MPI_THREAD_MULTIPLE there is no background. Collective; MPI has no such call.
func (s *Series) Save(items ...Item) error {
	return s.call(opSeriesSave, func(current *session) (err error) {
		if s.failure != nil {
			return s.takeFailure()
		}
		if err := current.begin(items, true); err != nil {
			return err
		}
		s.last = nil
		taken, err := current.takeSnapshot(&s.room)
		if err != nil {
			return err
		}
		current.noteBytes(opSeriesSave)
		s.last = taken
		s.startBackground()
		if !core.Serial() {
			return nil
		}
		return s.takeFailure()
	})
}

// Wait returns once the last Save is complete, or returns its failure on all ranks. A generation is complete
// once it is durable in the folder or, if it is not due there, on the hosts. Collective; MPI has no such call.
func (s *Series) Wait() error {
	return s.call(opSeriesWait, func(*session) error { return s.takeFailure() })
}

func (s *Series) takeFailure() error {
	failure := s.failure
	s.failure = nil
	return failure
}
