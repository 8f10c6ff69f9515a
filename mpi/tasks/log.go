package tasks

import (
	"encoding/binary"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
)

// taskLog writes what becomes of one Map's tasks to a journal. It does nothing if it is nil.
type taskLog struct {
	journal *journal
	ids     []digest
	run     flight.Run
	// ambiguous holds the tasks whose results would never be reused.
	ambiguous map[int]bool
	// hasNewResult says that one has been added since the last flush.
	hasNewResult bool
}

func (l *taskLog) add(k kind, task int) {
	if l != nil {
		l.journal.append(entry{Kind: k}, l.ids[task], nil)
	}
}

// start is what an entry of kindStarted holds, before the ID of the mpiguard run that has started the job, if any has.
type start struct{ WorldRank, Attempt uint32 }

const startBytes = 8

func (l *taskLog) addStart(task, rank, tries, worldRank int) {
	if l != nil {
		rest, _ := binary.Append(nil, binary.LittleEndian, start{uint32(worldRank), uint32(l.run.Attempt)})
		l.journal.append(entry{Kind: kindStarted, Rank: uint32(rank), Tries: uint32(tries)}, l.ids[task], append(rest, l.run.ID...))
	}
}

func (l *taskLog) addResult(task, rank, tries int, value []byte) {
	switch {
	case l == nil:
	case l.ambiguous[task]:
		l.add(kindEnded, task)
	default:
		l.journal.append(entry{Kind: kindResult, Rank: uint32(rank), Tries: uint32(tries)}, l.ids[task], value)
		l.hasNewResult = true
	}
}

func (l *taskLog) flush() error {
	if l == nil {
		return nil
	}
	err := l.journal.flush()
	if err == nil && l.hasNewResult {
		core.NoteSaved()
	}
	l.hasNewResult = false
	return err
}

func (l *taskLog) sync() error {
	err := l.flush()
	if err != nil || l == nil {
		return err
	}
	return l.journal.sync()
}

func (l *taskLog) close() {
	if l != nil {
		l.journal.close()
	}
}
