package hang_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
)

func (r rank) with(change func(*rank)) rank {
	change(&r)
	return r
}

// Each case breaks one assumption of a proof, or is the job in which all of them hold.
func TestAssumptionsOfProofs(t *testing.T) {
	finished := func(entered uint64) rank { return doing(hang.Finished, "in Finalize", 3, hang.Any, 0, entered) }
	receive := func(source int) rank { return doing(hang.Receive, "Recv", 3, source, 0, 0) }
	send := func(dest int) rank { return doing(hang.Send, "Send", 3, dest, 0, 0) }
	busy, gather1 := doing(hang.Busy, "computing", 3, hang.Any, 0, 0), doing(hang.Collective, "Gather", 3, 0, 0, 1)
	closing := doing(hang.Collective, "Close", 3, 0, 0, 1).with(func(r *rank) { r.Closing, r.Long = true, true })
	onSelf := func(r *rank) { r.ID, r.Size, r.entered = 2, 1, 0 }
	long := func(r *rank) { r.Long = true }
	interruptible := func(r *rank) { r.Interruptible = true }
	accompanied := func(r *rank) { r.Alone = false }
	besideWork := func(r *rank) { r.Alone, r.Still = false, false }
	maybe := func(r *rank) { r.Maybe = true }
	briefly := func(r *rank) { r.Maybe, r.Brief = true, true }
	const never, underStrict, always = "never", "under strict", "always"

	for name, c := range map[string]struct {
		ranks  model
		change func(*hang.Snapshot)
		proven string
	}{
		"a receive from a finished rank":   {ranks: model{receive(1), finished(0), busy}, proven: always},
		"a wait that is not firm":          {ranks: model{receive(1).with(func(r *rank) { r.Firm = false }), finished(0), finished(0)}, proven: never},
		"any source, with a goroutine":     {ranks: model{receive(hang.Any).with(besideWork), finished(0), finished(0)}, proven: never},
		"interruptible by its own rank":    {ranks: model{send(1).with(interruptible).with(besideWork), finished(0), finished(0)}, proven: never},
		"interruptible by another rank":    {ranks: model{send(1).with(interruptible), finished(0), busy}, proven: never},
		"interruptible, at a standstill":   {ranks: model{send(1).with(interruptible).with(accompanied), finished(0), receive(1).with(interruptible)}, proven: always},
		"interruptible, and the last":      {ranks: model{gather1.with(interruptible), finished(1), finished(1)}, proven: always},
		"interruptible, after a death":     {ranks: model{send(1).with(interruptible).with(accompanied), finished(0)}, change: func(s *hang.Snapshot) { s.Dead = 1 }, proven: always},
		"interruptible by a silent rank":   {ranks: model{send(1).with(interruptible), finished(0)}, proven: never},
		"a finished rank that is behind":   {ranks: model{gather1, finished(0), busy}, proven: always},
		"one that foreign code has":        {ranks: model{gather1, finished(0), busy}, change: func(s *hang.Snapshot) { s.Positions[0].Shared = true }, proven: never},
		"a short collective, passed":       {ranks: model{gather1, finished(1), finished(1)}, proven: always},
		"a long collective, passed":        {ranks: model{gather1.with(long), finished(1), finished(1)}, proven: never},
		"a Close that all are in":          {ranks: model{closing, closing, closing}, proven: never},
		"a Close that the others passed":   {ranks: model{closing, finished(1), finished(1)}, proven: never},
		"a Close on Self":                  {ranks: model{closing.with(onSelf), finished(0), finished(0)}, proven: never},
		"a Close on Self, awaited":         {ranks: model{closing.with(onSelf), closing, receive(0)}, proven: never},
		"a Close of forgotten members":     {ranks: model{closing.with(func(r *rank) { r.ID = 2 }), finished(0), finished(0)}, proven: never},
		"a Close on a cycle":               {ranks: model{closing, receive(0), busy}, proven: always},
		"a cycle with another goroutine":   {ranks: model{closing, receive(0).with(besideWork), busy}, proven: never},
		"a Close at a standstill":          {ranks: model{closing, receive(hang.Any), receive(hang.Any)}, proven: always},
		"a Close beside a silent rank":     {ranks: model{closing, receive(hang.Any)}, proven: never},
		"a cycle":                          {ranks: model{send(1), send(0), busy}, proven: underStrict},
		"a cycle that can be revoked":      {ranks: model{send(1).with(interruptible), send(0), busy}, proven: never},
		"a standstill":                     {ranks: model{receive(hang.Any), receive(0).with(accompanied), finished(0)}, proven: underStrict},
		"a Sendrecv whose send is long":    {ranks: model{receive(1).with(long), receive(0), finished(0)}, proven: never},
		"a part that may be over":          {ranks: model{receive(1).with(maybe), finished(0), busy}, proven: never},
		"such a part, at a standstill":     {ranks: model{receive(1).with(maybe), finished(0), receive(0)}, proven: always},
		"such parts, on a cycle":           {ranks: model{closing, receive(0).with(maybe), busy}, proven: never},
		"long parts that match":            {ranks: model{send(1).with(maybe), receive(0).with(maybe), finished(0)}, proven: never},
		"brief parts that match":           {ranks: model{send(1).with(briefly), receive(0).with(briefly), finished(0)}, proven: underStrict},
		"a wait for a window":              {ranks: model{doing(hang.Access, "Lock", 3, 1, 0, 0), receive(0), finished(0)}, proven: never},
		"a wait that a death may yet end":  {ranks: model{receive(2), receive(2)}, change: func(s *hang.Snapshot) { s.Dead = 1 }, proven: never},
		"a job that has all but succeeded": {ranks: model{finished(0), finished(0), finished(0)}, proven: never},
	} {
		s := gather(0, len(c.ranks), 2, func(i int) rank { return c.ranks[i] })
		if c.change != nil {
			c.change(&s)
		}
		finding, proven := hang.Analyze(s, 3), never
		if finding.Proof != "" {
			proven = always
		} else if hang.Deadlock(s, 3, finding) != "" {
			proven = underStrict
		}
		assert.Equal(t, c.proven, proven, name)
	}
}

func TestCollectiveOfOneRankIsOnlySlow(t *testing.T) {
	var s hang.Snapshot
	s.Add(0, doing(hang.Collective, "Sync", 1, 0, 0, 1).Activity, hang.Any, nil)
	assert.Equal(t, hang.Finding{Slow: true}, hang.Analyze(s, 1))
}
