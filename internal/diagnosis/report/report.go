// Package report words what a rank says when something is wrong: who it is, the
// cause, and the frames of the user.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
)

type identity struct{ rank, size int }

var (
	self      atomic.Pointer[identity]
	program   atomic.Pointer[string]
	reportDir atomic.Pointer[string]
)

func init() {
	// Until Init, only the launcher knows who we are.
	l := launcher.Current()
	Identify(l.Rank, max(l.Size, l.Rank+1))
}

// Identify records this process's place in the world.
func Identify(rank, size int) { self.Store(&identity{rank, size}) }

// Rank returns this process's world rank.
func Rank() int { return self.Load().rank }

// Size returns the number of ranks in the world.
func Size() int { return self.Load().size }

// Prefix starts every report of this rank.
func Prefix() string {
	id, where := self.Load(), Host()
	if name := Program(); name != "" {
		where += ", " + name
	}
	return fmt.Sprintf("mpiguard: rank %d of %d (%s)", id.rank, id.size, where)
}

// NameProgram records which of the job's several programs this rank runs.
func NameProgram(number int, name string) {
	program.Store(new(fmt.Sprintf("program %d %q", number, name)))
}

// Program words this rank's program, or gives "" if the job has only one.
func Program() string {
	if name := program.Load(); name != nil {
		return *name
	}
	return ""
}

// Host returns this host's name.
func Host() string {
	host, _ := os.Hostname()
	return OneLine(host)
}

// TimeLayout is how reports give a time.
const TimeLayout = "2006-01-02T15:04:05.000Z07:00"

// Now returns the time for a report.
func Now() string { return time.Now().Format(TimeLayout) }

// Format words a cause and the user's frames of stack.
func Format(cause string, stack []uintptr) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", Prefix(), OneLine(cause))
	frames, width := UserFrames(stack), 0
	for _, frame := range frames {
		width = max(width, len(frame.Function))
	}
	for _, frame := range frames {
		fmt.Fprintf(&text, "    %-*s  %s\n", width, frame.Function, frame.Place)
	}
	return text.String()
}

// Panic words a recovered value. Call it from the deferred function,
// while the frames that panicked are still on the stack.
func Panic[V any](where string, value V) string {
	return Format(fmt.Sprintf("panic%s: %v", where, value), Stack())
}

// Warn prints one line under this rank's prefix.
func Warn(text string) { fmt.Fprint(os.Stderr, Format("warning: "+text, nil)) }

// OneLine keeps text from forging a line of a report or driving a terminal.
func OneLine(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var line strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			line.WriteRune(r)
		}
	}
	return line.String()
}

// SaveTo makes Save write to dir. With "", Save does nothing. A later change of the working directory does not move it.
func SaveTo(dir string) {
	absolute, err := filepath.Abs(dir)
	if dir != "" && err == nil {
		dir = absolute
	}
	reportDir.Store(&dir)
}

// Save writes a report as a JSON file, since a launcher can lose the last output.
func Save[R any](kind string, report R) {
	dir := reportDir.Load()
	if dir == nil || *dir == "" {
		return
	}
	name := fmt.Sprintf("%s-%s-rank%d.json", kind, time.Now().UTC().Format("20060102T150405.000000"), Rank())
	data, err := json.MarshalIndent(report, "", "  ")
	if err == nil {
		err = launcher.CreateFile(filepath.Join(*dir, name), append(data, '\n'))
	}
	if err != nil && !errors.Is(err, launcher.ErrLate) {
		Warn("cannot save the report: " + err.Error())
	}
}
