package boxes

import (
	"cmp"
	"maps"
	"slices"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/calls/pin"
)

// Options says how a Transfer's messages travel.
type Options struct {
	// Direct lets the library read and write the caller's slices, where that saves a copy.
	// Otherwise Start takes all that it sends, and only Finish writes what has arrived.
	Direct bool
	// Synchronous keeps the library from buffering a send.
	Synchronous bool
	// Room is memory for the packed messages, which is used if it is large enough.
	Room []byte
}

// Message is all that goes to one other rank, or comes from one.
type Message struct {
	Peer, Bytes int
	Receives    bool
	// copies pack or unpack it, unless it is direct.
	copies []slicedCopy
	// It starts at first, in the slice of that index or else in the transfer's room.
	slice, first int
}

// inRoom is the slice of a message that is packed.
const inRoom = -1

// slicedCopy is a Copy with the indices of its slices. The side that is packed has none.
type slicedCopy struct {
	Copy
	fromSlice, toSlice int
}

// Transfer carries out a rank's moves, any number of times and with no allocation. It is for one goroutine at a time.
type Transfer struct {
	// Messages has the receives first.
	Messages []Message
	// Room holds the packed messages.
	Room []byte

	comm     native.Handle
	await    func(r *native.Request, bytes int) error
	own      []slicedCopy
	planned  []native.Planned
	requests []native.Request
	// The rest belongs to the round in progress, in which so many messages are open.
	open int
	pins []*pin.Pin
	to   [][]byte
}

// A library copies a message of long rows as fast as we do, but making its datatype takes some microseconds.
const (
	shortestDirectRow     = 256
	shortestDirectMessage = 64 << 10
)

// NewTransfer prepares moves of cells that have so many bytes each. No other messages may be on the communicator meanwhile.
func NewTransfer(team CommTeam, m Moves, element int, o Options) *Transfer {
	t := &Transfer{comm: team.Handle, await: team.Await}
	for i, from := range m.Sends[team.Rank] {
		to := m.Receives[team.Rank][i]
		t.own = append(t.own, slicedCopy{newCopy(from.Cells.Count, element, from.place(element), to.place(element)), from.Slice, to.Slice})
	}
	packedBytes := 0
	add := func(routes map[int][]Part, mode native.Mode) {
		// Each rank begins with its successor, so that they do not all send to the same one first.
		ahead := func(peer int) int { return (peer - team.Rank + team.Size) % team.Size }
		for _, peer := range slices.SortedFunc(maps.Keys(routes), func(a, b int) int { return cmp.Compare(ahead(a), ahead(b)) }) {
			if peer == team.Rank {
				continue
			}
			message, layout := newMessage(routes[peer], element, mode == native.Receiving, o.Direct, packedBytes)
			if message.slice == inRoom {
				packedBytes += message.Bytes
			}
			message.Peer = peer
			t.Messages, t.planned = append(t.Messages, message), append(t.planned, native.NewPlanned(peer, mode, layout))
		}
	}
	add(m.Receives, native.Receiving)
	if o.Synchronous {
		add(m.Sends, native.Synchronous)
	} else {
		add(m.Sends, native.Standard)
	}
	t.Room, t.requests = slices.Grow(o.Room[:0], packedBytes)[:packedBytes], make([]native.Request, len(t.Messages))
	for i := range t.requests {
		t.requests[i].Rest()
	}
	return t
}

// newMessage packs the parts into the room from first on, unless the library is to take them where they are.
func newMessage(parts []Part, element int, receives, mayBeDirect bool, first int) (Message, native.Layout) {
	m := Message{Receives: receives, slice: inRoom, first: first}
	for _, p := range parts {
		from, to := p.place(element), packed(p.Cells, element, first+m.Bytes)
		if receives {
			from, to = to, from
		}
		m.copies = append(m.copies, slicedCopy{newCopy(p.Cells.Count, element, from, to), p.Slice, p.Slice})
		m.Bytes += p.Cells.Cells() * element
	}
	if mayBeDirect && len(parts) == 1 {
		p := parts[0]
		rows := newCopy(p.Cells.Count, element, p.place(element), packed(p.Cells, element, 0))
		layout := native.Layout{Row: rows.row}
		for _, l := range rows.loops {
			layout.Counts, layout.Strides = append(layout.Counts, l.count), append(layout.Strides, l.from)
		}
		if len(rows.loops) == 0 || layout.Fits() && rows.row >= shortestDirectRow && m.Bytes >= shortestDirectMessage {
			m.copies, m.slice, m.first = nil, p.Slice, rows.from
			return m, layout
		}
	}
	return m, native.Layout{Row: m.Bytes}
}

// Start begins a round, and copies the cells that stay on this rank. The slices must be as long as their parts
// say, and the caller must not change the list to before Finish. A failure comes from [Transfer.Err].
func (t *Transfer) Start(from, to [][]byte) {
	t.to, t.open = to, len(t.Messages)
	call.NoteProgress()
	if len(t.Messages) > 0 {
		t.post(from, to)
	}
	for i := range t.own {
		c := &t.own[i]
		t.copyOwn(&c.Copy, to[c.toSlice], from[c.fromSlice])
	}
}

// bytesBetweenTests lets the library move about one fragment for each such piece of a rank's own cells.
const bytesBetweenTests = 64 << 10

// copyOwn keeps the messages moving during a long copy. That fills their pauses, and in a
// transpose the library finds its part of each row in the cache.
func (t *Transfer) copyOwn(c *Copy, dst, src []byte) {
	rounds, open := c.rounds(), t.requests
	step := max(bytesBetweenTests/(c.bytes/rounds), 1)
	for first := 0; first < rounds; first += step {
		for len(open) > 0 && open[0].Done() {
			open = open[1:]
		}
		if first > 0 && len(open) > 0 && t.await == nil { // A communicator that has an Await polls only there.
			open[0].Advance(native.Test)
		}
		c.runRounds(dst, src, first, min(step, rounds-first))
	}
}

func (t *Transfer) post(from, to [][]byte) {
	var held *byte
	for i := range t.Messages {
		m, memory := &t.Messages[i], t.Room
		switch {
		case m.slice != inRoom && m.Receives:
			memory = to[m.slice]
		case m.slice != inRoom:
			memory = from[m.slice]
		case !m.Receives:
			for k := range m.copies {
				c := &m.copies[k]
				c.Run(t.Room, from[c.fromSlice])
			}
		}
		if held != &memory[0] {
			held = &memory[0]
			t.pins = append(t.pins, pin.Hold(unsafe.Pointer(held), len(memory)))
		}
		t.planned[i].SetAddress(&memory[m.first])
	}
	native.PostPlanned(t.comm, t.planned, t.requests)
}

// Advance tests the messages, and tells whether all are done.
func (t *Transfer) Advance(steps native.Steps) bool {
	if len(t.requests) > 0 {
		native.Advance(t.requests, steps)
	}
	open := 0
	for i := range t.requests {
		if !t.requests[i].Done() {
			open++
		}
	}
	if open < t.open {
		call.NoteProgress()
	}
	t.open = open
	return open == 0
}

// Request returns the request of the message with that index.
func (t *Transfer) Request(message int) *native.Request { return &t.requests[message] }

// Err returns the first message that has failed so far, and its failure. That is nil if none has.
func (t *Transfer) Err() (message int, err error) {
	for i := range t.requests {
		if t.requests[i].Failed() {
			return i, t.requests[i].Err()
		}
	}
	return 0, nil
}

// Finish ends a round whose messages are all done, and writes those that have arrived.
func (t *Transfer) Finish() {
	for i := range t.Messages {
		m := &t.Messages[i]
		if m.Receives && !t.requests[i].Failed() {
			for k := range m.copies {
				c := &m.copies[k]
				c.Run(t.to[c.toSlice], t.Room)
			}
		}
	}
	t.release()
}

func (t *Transfer) release() {
	for _, p := range t.pins {
		p.Release()
	}
	clear(t.pins)
	t.pins, t.to = t.pins[:0], nil
}

// Abandon ends a round that will not be completed. The transfer cannot be started again.
func (t *Transfer) Abandon() {
	t.Advance(native.Test)
	for i := range t.requests {
		r := &t.requests[i]
		if !r.Done() && r.Receives() {
			_ = r.Cancel() // A receive that stays is dealt with as a send is.
			r.Withdraw()
		}
	}
	if !t.Advance(native.Test) {
		for i := range t.requests {
			_ = t.requests[i].Free()
			t.requests[i].Rest()
		}
		pin.Keep(t.pins...)
		t.pins = nil
	}
	t.release()
}

// Run is Start and Wait.
func (t *Transfer) Run(from, to [][]byte) error {
	t.Start(from, to)
	return t.Wait()
}

// Wait completes a round, for a caller that is inside a blocking collective. After a failure the transfer is abandoned.
func (t *Transfer) Wait() error {
	for i := 0; i < len(t.requests) && t.await != nil; i++ {
		if err := t.await(&t.requests[i], t.Messages[i].Bytes); err != nil {
			t.Abandon()
			return err
		}
	}
	for {
		done := t.Advance(native.Test | native.Spin)
		if _, err := t.Err(); err != nil {
			t.Abandon()
			return err
		}
		if done {
			t.Finish()
			return nil
		}
		native.Yield()
	}
}
