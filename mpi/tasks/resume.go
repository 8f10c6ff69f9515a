package tasks

import (
	"encoding/binary"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/storage/codec"
)

// resume opens the journal, takes from it the results that are this Map's, and queues the other tasks.
func (d *dealer[In, Out]) resume() error {
	f := identify(d.fn, d.key)
	ids := taskIDs(f.id, d.inputs, d.finish)
	var shared map[int]digest
	if f.isClosure {
		shared = separateFromOtherClosures(d.journal, f, ids)
	}
	h := newHistory(f, ids, flight.RunOf(os.Getenv))
	j, err := openJournal(d.journal, h.read)
	if err != nil {
		return err
	}
	h.endJob()
	d.log = &taskLog{journal: j, ids: ids, run: h.run, ambiguous: h.ambiguous}
	rest, _ := binary.Append(nil, binary.LittleEndian, ownOrigin())
	j.append(entry{Kind: kindBegun}, f.id, rest)
	d.markAmbiguous(f, shared)
	d.restore(h, d.adoptVersion1(h))
	d.queueRest(h)
	return d.log.flush()
}

// markAmbiguous keeps results from being reused if this process gives their inputs to a second closure of one name. The
// mark is for good, since a later job could not tell which closure it has, as when it resumes a loop from a checkpoint.
func (d *dealer[In, Out]) markAmbiguous(f function, shared map[int]digest) {
	for task, id := range shared {
		d.log.ambiguous[task] = true
		d.log.journal.append(entry{Kind: kindAmbiguous}, id, nil)
	}
	if len(d.log.ambiguous) > 0 {
		report.Warn(fmt.Sprintf("the journal %q keeps no result for %d inputs that several closures named %q have had; give each closure its own tasks.WithKey", d.journal, len(d.log.ambiguous), f.name))
	}
}

// restore takes the stored results, and prints how many it has reused. One whose value no longer
// fits its type is done again. Adopted counts those that have come from a journal of version 1.
func (d *dealer[In, Out]) restore(h *history, adopted int) {
	own, foreign, doubtful := ownOrigin(), 0, 0
	for task, s := range h.results {
		delete(h.results, task) // The bytes of long values can then be collected.
		if h.function.isNumbered && s.origin.Build != own.Build {
			doubtful++
			continue
		}
		value, err := codec.Decode[Out](s.value)
		if err != nil || codec.HoldsChangedType(s.value) || h.ambiguous[task] || d.finished[task] {
			continue
		}
		d.results[task], d.finished[task] = Result[Out]{Value: value, Rank: s.rank, Tries: s.tries}, true
		d.progress.restored++
		if s.origin != own {
			foreign++
		}
	}
	if !h.hasResults {
		return
	}
	doubt := ""
	switch {
	case adopted > 0:
		doubt = "; it did not record which function gave them, so remove it if that was another"
	case doubtful > 0:
		doubt = fmt.Sprintf("; %d of another build may be another function literal's; a named function or tasks.WithKey keeps its results across builds", doubtful)
	case foreign > 0 && d.key == "":
		doubt = fmt.Sprintf("; %d come from other arguments or another build, so remove it if the function has changed", foreign)
	}
	printLine("%d of %d results are reused from %q%s", d.progress.restored, len(d.inputs), d.journal, doubt)
}

func (d *dealer[In, Out]) queueRest(h *history) {
	var names []string
	for task, finished := range d.finished {
		u := h.unfinished[task]
		switch {
		case finished:
		case u == nil:
			d.waiting.fresh = append(d.waiting.fresh, task)
		default:
			d.results[task].Rank, d.results[task].Tries, d.deaths[task] = u.rank, u.tries, u.deaths
			d.retry(task, u.certain)
			if !d.finished[task] {
				names = append(names, strconv.Itoa(task))
			}
		}
	}
	if len(names) > mostTaskWarnings {
		names = append(names[:mostTaskWarnings], fmt.Sprintf("and %d more", len(names)-mostTaskWarnings))
	}
	if names != nil {
		printLine("an earlier job has ended while these were running, so they go last: task %s", strings.Join(names, ", "))
	}
	if h.hasNewDeath {
		core.NoteSaved() // Each death that is counted brings the job nearer to its end.
	}
}
