package flight

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
)

// event is one of the Trace Event Format. Its times are microseconds.
type event struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"`
	Process  int32          `json:"pid"`
	Thread   int            `json:"tid"`
	Time     float64        `json:"ts"`
	Duration *float64       `json:"dur,omitempty"`
	Args     eventArguments `json:"args"`
}

type eventArguments struct {
	Name       string `json:"name,omitempty"`
	SortIndex  *int32 `json:"sort_index,omitempty"`
	Object     string `json:"object,omitempty"`
	Line       string `json:"line,omitempty"`
	Peer       *int32 `json:"peer,omitempty"`
	Tag        *int32 `json:"tag,omitempty"`
	Bytes      int64  `json:"bytes,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty"`
}

// WriteTrace writes the calls as Chrome trace JSON, with a process for each rank. It returns what was wrong with the files.
func (j Job) WriteTrace(w io.Writer) (faults []string, err error) {
	origin := int64(math.MaxInt64)
	j.skim(func(int) bool { return false }, func(_ *Region, _ []Call, started int64) { origin = min(origin, started) })

	out, separator := bufio.NewWriter(w), ""
	write := func(e event) {
		data, _ := json.Marshal(e) // It holds nothing that can fail.
		_, _ = fmt.Fprintf(out, "%s\n%s", separator, data)
		separator = ","
	}
	_, _ = out.WriteString(`{"displayTimeUnit":"ns","traceEvents":[`)
	faults = j.each(func(r *Region, calls []Call, started int64) {
		write(event{Name: "process_name", Phase: "M", Process: r.Rank, Thread: 1, Args: eventArguments{Name: fmt.Sprintf("rank %d (%s)", r.Rank, beforeZero(r.Host[:]))}})
		write(event{Name: "process_sort_index", Phase: "M", Process: r.Rank, Thread: 1, Args: eventArguments{SortIndex: &r.Rank}})
		// A track's events must nest, so calls of several goroutines at once get tracks of their own.
		// They are numbered from 1, since Perfetto takes thread 0 for the one that has the process's number.
		var busyUntil []int64
		for _, c := range calls {
			end := cmp.Or(c.End, max(r.Alive, r.Ended, c.Start))
			track := slices.IndexFunc(busyUntil, func(until int64) bool { return until <= c.Start })
			if track < 0 {
				track, busyUntil = len(busyUntil), append(busyUntil, 0)
			}
			busyUntil[track] = end
			e := event{r.Text(c.Name), "X", r.Rank, track + 1, float64(started-origin+c.Start) / 1e3, new(float64(end-c.Start) / 1e3), eventArguments{}}
			e.Args = eventArguments{Object: r.Text(c.Object), Line: r.Text(c.Line), Bytes: c.Bytes, Unfinished: c.End == 0}
			if c.Peer != NoPeer {
				e.Args.Peer = &c.Peer
			}
			if c.Peer != NoPeer && !c.isRestored() {
				e.Args.Tag = &c.Tag
			}
			write(e)
		}
	})
	_, _ = out.WriteString("\n]}\n")
	return faults, out.Flush()
}
