package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

var (
	opSeriesLoad = call.Define("Series.Load", call.Collective).Agreeing()
	opSeriesList = call.Define("Series.List", call.Collective).Agreeing()
)

// Load is the function [Load] on the newest generation that is whole, on the hosts or in the folder. One line says which,
// and names any that it has passed over or cannot find. Without a generation it is fs.ErrNotExist, and without a whole one ErrDamaged.
// Items that do not fit are an error, and no reason to go further back. It first waits for the last Save. Collective; MPI has no such call.
func (s *Series) Load(items ...Item) error {
	return s.call(opSeriesLoad, func(current *session) error {
		if err := current.begin(items, false); err != nil {
			return err
		}
		found, err := s.loadNewest(current)
		if err != nil {
			return err
		}
		switch {
		case !found.onHosts:
			s.inFolder = max(s.inFolder, found.number)
		case found.number > s.inFolder && found.number != s.onHostsOnly:
			s.onHostsOnly, s.last = found.number, nil
		}
		if current.Rank == 0 {
			fmt.Fprint(os.Stderr, report.Format(fmt.Sprintf("series %q: loaded %v%s", s.name, found.candidate, found.remarks), nil))
		}
		return nil
	})
}

// List returns the items of the generation that [Series.Load] would take. To know
// which that is, it verifies all of it. Collective; MPI has no such call.
func (s *Series) List() (entries []Entry, err error) {
	err = s.call(opSeriesList, func(current *session) error {
		found, err := s.loadNewest(current)
		entries = entriesOf(found.layout)
		return err
	})
	return entries, err
}

// candidate is a generation in one store.
type candidate struct {
	number  int64
	onHosts bool
}

func (c candidate) String() string {
	name := checkpointfile.GenerationName(c.number)
	if c.onHosts {
		return "the hosts' copy of " + name
	}
	return name
}

// loadedGeneration is the generation that was loaded.
type loadedGeneration struct {
	candidate
	layout []checkpointfile.Item
	// remarks names the newer ones that were passed over and, on the first rank, one of which nothing was found.
	remarks string
}

const findsNothing = "this job finds nothing of it; that takes those hosts, the same Local, and the folder at the path that it had then"

// notFound describes a generation that was complete on the hosts, if it is newer than the one that was loaded.
func notFound(missing, loaded int64) string {
	if missing <= loaded {
		return ""
	}
	return fmt.Sprintf("; the newer %s was on the hosts alone, and %s", checkpointfile.GenerationName(missing), findsNothing)
}

func (s *Series) loadNewest(current *session) (loadedGeneration, error) {
	var damage []string
	missing := int64(0)
	if current.Rank == 0 {
		missing = s.folder.claim.OnHostsAlone
	}
	for tried := (candidate{number: math.MaxInt64}); ; {
		next, err := s.candidateAfter(current, tried)
		switch {
		case err != nil:
			return loadedGeneration{}, err
		case next.number == 0 && damage == nil:
			return loadedGeneration{}, s.errNoGeneration(current)
		case next.number == 0:
			return loadedGeneration{}, current.onFirstRank(func() error {
				return checkpointfile.Damaged("no generation is whole: %s%s", strings.Join(damage, ", "), notFound(missing, 0))
			})
		case next.number == missing:
			missing = 0
		}
		trial := &session{Base: current.Base, path: s.folder.pathOf(next.number)}
		for _, p := range current.parts {
			trial.parts = append(trial.parts, new(*p))
		}
		layout, err := s.loadCandidate(trial, next)
		switch {
		case err == nil:
			trial.noteBytes(opSeriesLoad)
			remarks := notFound(missing, next.number)
			if damage != nil {
				remarks = ", and passed over as damaged: " + strings.Join(damage, ", ") + remarks
			}
			return loadedGeneration{next, layout, remarks}, nil
		case !errors.Is(err, ErrDamaged) && !errors.Is(err, fs.ErrNotExist): // The name was there, so the program must not start afresh.
			return loadedGeneration{}, withSubject(next.String(), err)
		case !next.onHosts:
			s.folder.damaged[next.number] = true
		}
		tried, damage = next, append(damage, fmt.Sprintf("%v (%v)", next, core.CallError("", "", err).Err))
	}
}

func (s *Series) errNoGeneration(current *session) error {
	return current.onFirstRank(func() error {
		missing := s.folder.claim.OnHostsAlone
		if missing != 0 {
			report.Warn(fmt.Sprintf("series %q had %s on the hosts alone, and %s", s.name, checkpointfile.GenerationName(missing), findsNothing))
		}
		return core.Refuse(errhandler.ErrNoSuchFile, "it has no generation")
	})
}

// withSubject puts a subject in front of an error, which stays one that all ranks share.
func withSubject(subject string, err error) error {
	failure := core.CallError("", "", err)
	failure.Err = fmt.Errorf("%s: %w", subject, failure.Err)
	return failure
}

// candidateAfter returns the next older one, whose number is zero if there is none. The hosts' copy comes before the folder's.
func (s *Series) candidateAfter(current *session, tried candidate) (candidate, error) {
	var inFolder, onHosts int64
	err := current.onFirstRank(func() error {
		numbers, err := s.folder.generations()
		if errors.Is(err, fs.ErrNotExist) {
			return core.Refuse(errhandler.ErrIO, "the folder has been removed since Open")
		}
		i := slices.IndexFunc(numbers, func(number int64) bool { return number < tried.number || number == tried.number && tried.onHosts })
		if i >= 0 {
			inFolder = numbers[i]
		}
		return err
	})
	if err != nil {
		return candidate{}, err
	}
	if s.hosts != nil {
		onHosts = s.hosts.newestBelow(tried.number)
	}
	newest := []int64{inFolder, onHosts}
	err = native.Combine(current.Handle, newest, native.Max)
	return candidate{slices.Max(newest), newest[1] >= newest[0]}, err
}

func (s *Series) loadCandidate(current *session, c candidate) (layout []checkpointfile.Item, err error) {
	if c.onHosts {
		return s.hosts.load(current, c.number)
	}
	err = current.withFile(func(file *os.File, items []checkpointfile.Item) error {
		layout = items
		return current.load(file, items)
	})
	return layout, err
}
