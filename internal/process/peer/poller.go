// Package peer is the channel between the ranks' runtimes: a private
// communicator, and one goroutine that polls it. Traffic follows a tree, and
// goes around ranks that are dead or do not answer.
package peer

import (
	"log/slog"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
	"github.com/mpiguard/mpiguard/internal/process/wire"
)

const (
	// Tag is the channel's own. Other tags of the communicator are free.
	Tag    = 1
	fanOut = 32
	// eagerFor is how long the poller stays quick after any traffic.
	eagerFor      = 20 * time.Millisecond
	eagerInterval = 500 * time.Microsecond
	fastInterval  = 40 * time.Millisecond
)

// Config is what Start needs.
type Config struct {
	// Comm has the Peers, and Rank is this one's world rank.
	Comm     native.Handle
	Peers    peerlist.List
	Rank     int
	Interval time.Duration
	Log      *slog.Logger
	// Died is told of each world rank that ULFM finds dead. It must not block.
	Died func(rank int)
}

type kind uint8

const (
	ping kind = iota + 1
	question
	answer
	notice
	bundle
)

type message struct {
	Kind   kind
	Topic  string
	Body   []byte
	Origin int
	// First and Last are the distances from Origin that the receiver covers.
	First, Last int
	Branch      uint64
	Silent      []int
}

// pendingSend is a synchronous send, so its completion shows that the receiver is awake.
type pendingSend struct {
	to      int
	sent    time.Time
	request native.Request
	pinner  runtime.Pinner
	failed  bool
}

func (s *pendingSend) delivered() bool { return s.request.Done() && !s.failed }

// Poller is a job's end of the channel. Its fields belong to its goroutine. A job with peers=off, or below
// MPI_THREAD_MULTIPLE, has none, so the exported methods accept nil. It goes by the ranks of Comm, and gives other packages world ranks.
type Poller struct {
	Config
	// own is this rank's number in Comm.
	own int
	// answerLimit is how long a rank may take to look at a message before it counts as silent.
	answerLimit time.Duration
	commands    chan func()
	stop        chan struct{}
	stopped     chan struct{}
	// lookEvery is Interval as it was at the start, at which the thread in C that looks for messages goes on.
	lookEvery time.Duration

	// active is the time of the last traffic.
	active time.Time
	sends  []*pendingSend
	// branches holds the questions that await an answer, by the numbers that branched hands out.
	branches         map[uint64]*branch
	branched         uint64
	noticesInTransit []*noticeInTransit
	// passed holds when a notice of each topic was last sent on.
	passed map[string]time.Time
	dead   map[int]bool
	// told holds the world ranks whose deaths are no news.
	told    map[int]bool
	closing bool
}

// running is the job's poller from Start until Stop. Notices, surveys and funnels travel through it.
var running atomic.Pointer[Poller]

// process holds what does not need a poller: the topics, which packages define as they initialize, and a part of the rank's ending.
var process = struct {
	notices map[string]noticeTopic
	surveys map[string]surveyTopic
	// funnels holds the functions that take a bundle from another rank. They do not block.
	funnels map[string]func(body []byte, delivered func())
	// hasFailure says that this rank is about to report failures, which go before any shared termination.
	hasFailure atomic.Bool
}{notices: map[string]noticeTopic{}, surveys: map[string]surveyTopic{}, funnels: map[string]func([]byte, func()){}}

// Start makes the job's poller, and starts its goroutine.
func Start(config Config) *Poller {
	p := &Poller{
		Config: config, own: config.Peers.Index(config.Rank), answerLimit: time.Second + 3*config.Interval, lookEvery: config.Interval,
		commands: make(chan func(), 16), stop: make(chan struct{}), stopped: make(chan struct{}),
		branches: map[uint64]*branch{}, passed: map[string]time.Time{}, dead: map[int]bool{}, told: map[int]bool{},
	}
	running.Store(p)
	go p.run()
	return p
}

// Running tells whether there is a poller.
func Running() bool { return running.Load() != nil }

// PollNow makes a poller with a long interval look for messages now.
func (p *Poller) PollNow() {
	if p != nil && p.lookEvery > fastInterval {
		p.wake()
	}
}

func (p *Poller) wake() {
	select {
	case p.commands <- func() {}:
	default:
	}
}

// PollFaster makes the poller quick from now on, whatever its interval.
func (p *Poller) PollFaster() {
	if p != nil {
		p.do(func() { p.Interval = min(p.Interval, fastInterval) })
	}
}

// Close waits until this rank has nothing on its way. From then on it passes
// on only urgent notices, and takes no death for news.
func (p *Poller) Close() {
	for p != nil {
		idle := make(chan bool, 1)
		p.commands <- func() {
			p.closing = true
			idle <- len(p.sends) == 0 && len(p.branches) == 0
		}
		if <-idle {
			return
		}
		time.Sleep(eagerInterval)
	}
}

// Stop ends the poller and joins it.
func (p *Poller) Stop() {
	if p != nil && running.CompareAndSwap(p, nil) {
		close(p.stop)
		<-p.stopped
	}
}

// do runs fn on the poller's goroutine, unless that has stopped.
func (p *Poller) do(fn func()) {
	select {
	case p.commands <- fn:
	case <-p.stopped:
	}
}

func (p *Poller) run() {
	defer close(p.stopped)
	p.Log.Debug("poller started", "interval", p.Interval)
	defer p.Log.Debug("poller stopped")
	stopLookout, err := native.LookOut(p.Comm, Tag, p.lookEvery, p.wake)
	hasLookout := err == nil
	if hasLookout {
		defer stopLookout()
	} else {
		p.Log.Debug("poller has no lookout", "error", err)
	}
	timer := time.NewTimer(p.Interval)
	defer timer.Stop()
	for {
		select {
		case command := <-p.commands:
			command()
		case <-timer.C:
		case <-p.stop:
			p.flush()
			return
		}
		if !native.BetweenAgreements(p.poll) {
			timer.Reset(eagerInterval)
		} else if time.Since(p.active) < eagerFor {
			timer.Reset(min(eagerInterval, p.Interval))
		} else if len(p.sends)+len(p.branches) > 0 {
			timer.Reset(min(fastInterval, p.Interval))
		} else if hasLookout && p.Interval == p.lookEvery {
			timer.Stop()
		} else {
			timer.Reset(p.Interval)
		}
	}
}

func (p *Poller) poll() {
	if err := native.Drain(p.Comm, Tag, p.receive); err != nil {
		p.Log.Debug("poller cannot receive", "error", err)
	}
	p.track()
}

// flush gives the last sends a second to complete. The buffers of those that do not
// stay pinned, so the job must keep its Poller for as long as the process lives.
func (p *Poller) flush() {
	for began := time.Now(); len(p.sends) > 0 && time.Since(began) < time.Second; Pause(began) {
		p.track()
	}
}

func (p *Poller) receive(from int, data []byte) {
	m, err := wire.Decode[message](data)
	p.Log.Debug("poller received", "from", from, "kind", m.Kind, "topic", m.Topic, "error", err)
	p.active = time.Now()
	switch m.Kind {
	case question:
		p.spread(m, func(body []byte, silent []int) {
			p.send(from, message{Kind: answer, Body: body, Branch: m.Branch, Silent: silent})
		})
	case answer:
		p.collect(m)
	case notice:
		p.pass(m)
	case bundle:
		process.funnels[m.Topic](m.Body, func() {
			p.do(func() { p.send(from, message{Kind: answer, Branch: m.Branch}) })
		})
	case ping:
	}
}

func (p *Poller) send(to int, m message) *pendingSend {
	s := &pendingSend{to: to, sent: time.Now()}
	p.active = s.sent
	data := wire.Encode(m)
	s.pinner.Pin(&data[0])
	if s.request.Post(p.Comm, native.Synchronous, native.BufferOf(data), to, Tag) != nil {
		s.pinner.Unpin()
		s.failed = true
		return s
	}
	p.sends = append(p.sends, s)
	return s
}

func (p *Poller) track() {
	if native.ULFM() {
		p.noteDeaths()
	}
	p.sends = slices.DeleteFunc(p.sends, func(s *pendingSend) bool {
		if !s.request.Advance(native.Test) {
			return false
		}
		s.failed = s.request.Failed()
		s.pinner.Unpin()
		return true
	})
	p.trackBranches()
	p.trackNotices()
}

func (p *Poller) noteDeaths() {
	dead, _ := native.Failed(p.Comm, true)
	for _, rank := range dead {
		p.dead[rank] = true
	}
	for _, rank := range append(p.Peers.Ranks(dead), ForeignDead()...) {
		if !p.told[rank] {
			p.told[rank] = true
			p.Log.Debug("poller found a dead rank", "dead", rank)
			if !p.closing {
				p.Died(rank)
			}
		}
	}
}

// ForeignDead lists the foreign ranks that ULFM knows to be dead.
func ForeignDead() []int {
	if peerlist.Foreign() == nil {
		return nil
	}
	dead, _ := native.Failed(native.World(), false)
	return slices.DeleteFunc(dead, peerlist.Peers().Has)
}

func (p *Poller) overdue(s *pendingSend) bool {
	return s.failed || p.dead[s.to] || !s.request.Done() && time.Since(s.sent) > p.answerLimit
}

// unreachable tells whether a new message to the rank would only pile up.
func (p *Poller) unreachable(rank int) bool {
	return p.dead[rank] || slices.ContainsFunc(p.sends, func(s *pendingSend) bool { return s.to == rank && p.overdue(s) })
}
