// Package report words what a rank says when something is wrong: who it is, the
// cause, and the frames of the user.
package report

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// Prefix starts every report of this rank.
func Prefix() string {
	where := Host()
	name := whoami.Program()
	if name != "" {
		where += ", " + name
	}
	return fmt.Sprintf("mpiguard: rank %d of %d (%s)", whoami.Rank(), whoami.Size(), where)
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
	frames, width := traceback.UserFrames(stack), 0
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
	return Format(fmt.Sprintf("panic%s: %v", where, value), traceback.Stack())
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
