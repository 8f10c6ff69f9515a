package recorder

import (
	"maps"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/core"
	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/hang"
	"github.com/mpiguard/mpiguard/internal/interpose"
	"github.com/mpiguard/mpiguard/internal/report"
)

// fetchPause is how far the record may lag behind foreign code that is busy.
const fetchPause = 10 * time.Millisecond

// foreignCalls is how far the recorder has copied the wrappers' log.
type foreignCalls struct {
	sync.Mutex
	fetched atomic.Uint64
	// open maps the log's numbers of calls that have not returned to ours.
	open map[uint64]uint64
	// sites holds the texts of each place from which calls are made.
	sites map[foreignSite]siteTexts
	// zero is the log's time at which the recorder has started.
	zero time.Duration
}

type foreignSite struct {
	name   string
	caller uintptr
	stack  [len(interpose.Logged{}.Stack)]uintptr
}

type siteTexts struct{ name, line uint16 }

func (f *foreignCalls) hasNews() bool { return interpose.LogCount() != f.fetched.Load() }

func (r *Recorder) followForeign() (stop func(), err error) {
	f := &r.foreign
	f.open, f.sites, f.zero = map[uint64]uint64{}, map[foreignSite]siteTexts{}, interpose.Now()-time.Since(r.started)
	return interpose.StartLog(fetchPause, r.fetchForeign)
}

// fetchForeign copies what is new in the log.
func (r *Recorder) fetchForeign() {
	f := &r.foreign
	f.Lock()
	defer f.Unlock()
	if r.broken.Load() {
		return
	}
	defer r.survive(debug.SetPanicOnFault(true))
	maps.DeleteFunc(f.open, r.endForeign)
	last := interpose.LogCount()
	first := max(f.fetched.Load(), last-min(last, interpose.LogLength)) + 1
	r.calls.Add(first - 1 - f.fetched.Load())
	for n := first; n <= last; n++ {
		logged, there := interpose.ReadLog(n)
		if !there && interpose.LogCount()-n < interpose.LogLength { // It is being written, and its thread will call for us again.
			last = n - 1
		} else if there {
			r.addForeign(n, logged)
		}
	}
	f.fetched.Store(last)
}

// endForeign tells whether the call is over. One that the log has lost is taken to be.
func (r *Recorder) endForeign(inLog, number uint64) bool {
	logged, there := interpose.ReadLog(inLog)
	if !there {
		r.endAt(number, r.now())
	} else if logged.End != 0 {
		r.endAt(number, int64(logged.End-r.foreign.zero))
	}
	return !there || logged.End != 0
}

func (r *Recorder) addForeign(inLog uint64, logged interpose.Logged) {
	step, kind := logged.Step, flight.Other
	switch {
	case logged.OnRequests:
		step, kind = logged.Request, flight.Wait
	case step.Waits == hang.Collective:
		kind = flight.Collective
	case step.Waits != hang.Busy:
		kind = flight.Message
	}
	texts := r.textsOf(logged)
	entry := flight.Call{
		Start: int64(logged.Start - r.foreign.zero), Bytes: step.Bytes, ID: step.ID, Turn: uint32(step.Sequence), Peer: flight.NoPeer, Tag: flight.AnyTag,
		Name: texts.name, Object: r.texts.add(core.NameOfForeign(step)), Line: texts.line, Kind: kind,
	}
	if step.Waits == hang.Send || step.Waits == hang.Receive {
		entry.Peer, entry.Tag = int32(step.Peer), int32(step.Tag)
	}
	if logged.End != 0 {
		entry.End = int64(logged.End - r.foreign.zero)
	}
	number := r.add(entry)
	if logged.End == 0 {
		r.foreign.open[inLog] = number
	}
}

// textsOf words the line as the library's name, the Go line that has called it, and that line's caller.
func (r *Recorder) textsOf(logged interpose.Logged) siteTexts {
	site := foreignSite{logged.Name, logged.Caller, logged.Stack}
	texts, known := r.foreign.sites[site]
	if known {
		return texts
	}
	places := []string{interpose.SiteOf(logged.Caller).Library}
	for _, frame := range report.TrailOf(append(site.stack[:], 0)).Frames {
		places = append(places, frame.Function+" "+frame.Place)
	}
	texts = siteTexts{r.texts.add("MPI_" + logged.Name), r.texts.add(strings.Join(places, " from "))}
	if len(r.foreign.sites) < linesKept {
		r.foreign.sites[site] = texts
	}
	return texts
}
