package tasks

import (
	"encoding/binary"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
)

// history is what a journal tells of one Map's tasks.
type history struct {
	// function identifies the Map, and tasks gives the index for each ID.
	function function
	tasks    map[digest]int
	run      flight.Run
	// firstDeaths holds the rank whose death has ended each earlier attempt of run.
	firstDeaths []int

	results   map[int]stored
	ambiguous map[int]bool
	// unfinished holds the tasks whose last try has not ended, or has ended in a death.
	unfinished map[int]*unfinished
	// running holds the last start of each task that was running when the job that is being read wrote its last entry.
	running map[int]started
	// origin is that of the Map that is being read.
	origin origin
	// hasResults says that the journal has any, of whatever function.
	hasResults bool
	// hasNewDeath says that the last attempt's death counts against a task.
	hasNewDeath bool

	// old holds version 1's results by their indices, unless they are another function's.
	old map[int]stored
}

type stored struct {
	rank, tries int
	value       []byte
	origin      origin
}

type started struct {
	start
	inThisRun bool
}

type unfinished struct {
	rank, tries int
	// deaths counts only those within this mpiguard run. A job that was stopped or killed from
	// outside has no next attempt, and a later run may have a mended program or more memory.
	deaths int
	// certain says that the task's own rank has died in its last try.
	certain bool
}

func newHistory(function function, ids []digest, run flight.Run) *history {
	h := &history{
		function: function, tasks: make(map[digest]int, len(ids)), run: run, firstDeaths: run.Deaths(),
		results: map[int]stored{}, ambiguous: map[int]bool{}, unfinished: map[int]*unfinished{}, running: map[int]started{}, old: map[int]stored{},
	}
	for task, id := range ids {
		h.tasks[id] = task
	}
	return h
}

// read takes the entries in their order. Call endJob after the last.
func (h *history) read(e entry, body []byte) {
	h.hasResults = h.hasResults || e.Kind <= kindResult
	if e.Kind < kindResult {
		h.old[int(e.Kind)] = stored{rank: int(e.Rank), tries: int(e.Tries), value: body}
		return
	}
	id, rest := digest(body), body[len(digest{}):]
	task, ours := h.tasks[id]
	switch {
	case e.Kind == kindBegun:
		h.endJob()
		_, _ = binary.Decode(rest, binary.LittleEndian, &h.origin)
	case e.Kind == kindClaimed && id != h.function.id:
		clear(h.old)
	case ours:
		h.readTask(task, e, rest)
	}
}

func (h *history) readTask(task int, e entry, rest []byte) {
	last, wasRunning := h.running[task]
	delete(h.running, task)
	switch e.Kind {
	case kindStarted:
		var s started
		_, err := binary.Decode(rest, binary.LittleEndian, &s.start)
		s.inThisRun = err == nil && h.run.ID != "" && string(rest[startBytes:]) == h.run.ID
		u, earlier := &unfinished{rank: int(e.Rank), tries: int(e.Tries)}, h.unfinished[task]
		if earlier != nil && s.inThisRun {
			u.deaths = earlier.deaths
		}
		h.running[task], h.unfinished[task] = s, u
	case kindDied:
		if wasRunning && last.inThisRun {
			h.unfinished[task].deaths++
			h.unfinished[task].certain = true
		}
	case kindResult:
		h.results[task] = stored{int(e.Rank), int(e.Tries), rest, h.origin}
		delete(h.unfinished, task)
	case kindEnded:
		delete(h.unfinished, task)
	case kindAmbiguous:
		h.ambiguous[task] = true
	}
}

// endJob counts the death that has ended a job against the task of the rank that died
// first. If nobody knows that rank, it counts against every task that was running.
func (h *history) endJob() {
	for task, s := range h.running {
		attempt := int(s.Attempt)
		if !s.inThisRun || attempt < 1 || attempt >= h.run.Attempt {
			continue
		}
		first := h.firstDeaths[attempt-1]
		if first == int(s.WorldRank) || first == flight.UnknownRank {
			u := h.unfinished[task]
			u.deaths, u.certain = u.deaths+1, first != flight.UnknownRank || len(h.running) == 1
			h.hasNewDeath = h.hasNewDeath || attempt == h.run.Attempt-1
		}
	}
	clear(h.running)
}
