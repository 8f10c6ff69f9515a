package mpitest

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/traceback"
)

// site is a call together with all of the user's frames that have led to it, since each of
// a function's callers decides anew what becomes of its error.
type site struct {
	// key is the same in every process of the binary. Unlike text, it tells two calls on one line apart.
	key  string
	text string
}

// siteOf describes the call that this goroutine is in, and tells whether any of its frames is the user's.
func siteOf(op *call.Op) (s site, isUsers bool) {
	hash := sha256.New()
	var places []string
	frames := runtime.CallersFrames(wholeStack())
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.HasSuffix(frame.Function, sweepName) {
			break // The frames of the test are the same for all sites.
		}
		if traceback.IsUsers(frame.Function, frame.File) {
			_, _ = fmt.Fprintln(hash, op.Name, frame.Function, frame.Line, frame.PC-frame.Entry)
			short := traceback.NewFrame(frame.Function, frame.File, frame.Line)
			places = append(places, short.Place+" in "+short.Function)
		}
	}
	text := report.OneLine(op.Name + " at " + strings.Join(slices.Compact(places), ", from "))
	return site{fmt.Sprintf("%x", hash.Sum(nil)), text}, places != nil
}

// wholeStack is traceback.Stack without its limit on the depth.
func wholeStack() []uintptr {
	for room := 64; ; room *= 2 {
		stack := make([]uintptr, room)
		depth := runtime.Callers(0, stack)
		if depth < room {
			return stack[:depth]
		}
	}
}

func (s site) target(rank int) string { return fmt.Sprint(rank, " ", s.key) }

func (s site) encode() string { return s.key + " " + s.text }

func parseSite(line string) site {
	key, text, _ := strings.Cut(line, " ")
	return site{key, text}
}
