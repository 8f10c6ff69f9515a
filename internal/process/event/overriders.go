package event

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/peer"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
)

// reviewInterval is how often a rank looks at its signal handlers.
const reviewInterval = time.Second

// signalOverrider is a library that has installed handlers without SA_ONSTACK for signals that Go needs.
type signalOverrider struct {
	Library string
	Rank    int
	Signals []string
	Late    bool
}

var overridersNotice = peer.NewNotice("takers", true, func(overriders []signalOverrider) { current.Load().warnOfOverriders(overriders) })

func (j *Job) warnOfOverriders(overriders []signalOverrider) {
	for _, o := range overriders {
		if _, again := j.namedOverriders.LoadOrStore(o.Library, true); again {
			continue
		}
		outcome := "Go keeps what it needs, so nothing has to change"
		if o.Late {
			outcome = "Go has what it needs again, but that was seen only afterwards, and a signal could have ended the job; turn the library's handlers off"
		}
		culprit := o.Library
		if o.Rank != whoami.Rank() {
			culprit = fmt.Sprintf("on rank %d, %s", o.Rank, o.Library)
		}
		report.Warn(fmt.Sprintf("%s has installed a handler without SA_ONSTACK for %s; %s", culprit, strings.Join(o.Signals, ", "), outcome))
	}
}

// ReviewHandlers names, once for the job, each library that takes Go's signals until stop is called.
func (j *Job) ReviewHandlers() (stop func()) {
	known := map[string]signalOverrider{}
	j.review(known)
	stopReviews := peer.Every(reviewInterval, func() { j.review(known) })
	return func() {
		stopReviews()
		j.review(known)
	}
}

// review adds the new overriders to known, and has them named.
func (j *Job) review(known map[string]signalOverrider) {
	fresh := map[string]signalOverrider{}
	for _, handler := range native.ReviewHandlers() {
		library := filepath.Base(cmp.Or(handler.File, "a library that is now unloaded"))
		if _, old := known[library]; !old {
			o := fresh[library]
			fresh[library] = signalOverrider{library, whoami.Rank(), append(o.Signals, unix.SignalName(handler.Signal)), o.Late || handler.Late}
		}
	}
	if len(fresh) == 0 {
		return
	}
	maps.Copy(known, fresh)
	// A notice can be dropped as the echo of another, so each has the whole list.
	overriders := slices.Collect(maps.Values(known))
	if whoami.Rank() == 0 {
		j.warnOfOverriders(overriders)
	} else if peer.Running() {
		overridersNotice.Tell(overriders)
	}
}
