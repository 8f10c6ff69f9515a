package watchdog

import (
	"fmt"
	"os"
	"time"

	"github.com/mpiguard/mpiguard/internal/abort"
	"github.com/mpiguard/mpiguard/internal/hang"
)

const (
	// slowFactor delays the report on a job in which something is still running.
	slowFactor = 5
	// proofStands is how long a proof must hold: a last message may be on its way.
	proofStands = 1200 * time.Millisecond
	// refutedFor is how long stacks are spared after they have refuted a proof.
	refutedFor = 4 * time.Second
	// demandEcho is the time within which the launcher's signals to all ranks count as one.
	demandEcho = 500 * time.Millisecond
)

// judge's fields belong to the watchdog's goroutine.
type judge struct {
	Config
	told, reported, refuted, demanded time.Time
	// proof has held since proven.
	proof  string
	proven time.Time
}

type evidence struct {
	hang.Snapshot
	hang.Finding
	silent hang.Ranks
}

func (j *judge) gather(stacks bool) evidence {
	s, silent := survey.Ask(question{stacks})
	s = hang.Merge([]hang.Snapshot{s})
	return evidence{s, hang.Analyze(s, j.Size), hang.RanksOf(silent...)}
}

func (e evidence) report(headline string) string {
	report := hang.NewReport(headline, e.Snapshot, e.Finding, e.silent)
	abort.Save("hang", report)
	return report.String()
}

func (j *judge) timedOut(e evidence) bool { return j.Timeout > 0 && e.Quiet >= j.Timeout }

// reportDue allows one report for each stretch without progress.
func (j *judge) reportDue(e evidence) bool {
	return j.Report > 0 && e.Quiet >= j.Report && time.Since(j.reported) > e.Quiet-j.Report/2
}

func (j *judge) examine() {
	e := j.gather(false)
	if e.Proof != j.proof {
		j.proof, j.proven = e.Proof, time.Now()
	}
	proofDue := j.proof != "" && time.Since(j.proven) >= proofStands && time.Since(j.refuted) >= refutedFor
	if !proofDue && !j.timedOut(e) && !j.reportDue(e) {
		return
	}

	e = j.gather(true)
	headline := fmt.Sprint("no rank has made progress for ", rounded(e.Quiet))
	switch {
	case proofDue && e.Proof != "":
		abort.Job(abort.StatusHang, e.report("the job can never end: "+e.Proof), "the proven hang")
	case j.timedOut(e):
		e.Proof = ""
		abort.Job(abort.StatusHang, e.report(headline), "hang_timeout")
	case j.reportDue(e) && (!e.Slow || e.Quiet >= slowFactor*j.Report):
		e.Proof, j.reported = "", time.Now()
		fmt.Fprint(os.Stderr, e.report(headline))
	case proofDue:
		j.refuted = time.Now()
	}
}

func (j *judge) reportOnDemand() {
	if time.Since(j.demanded) < demandEcho {
		return
	}
	e := j.gather(true)
	e.Proof, e.Slow, j.demanded = "", false, time.Now()
	fmt.Fprint(os.Stderr, e.report(fmt.Sprintf("status of the job, on SIGUSR1; the last progress was %v ago", rounded(e.Quiet))))
}

func rounded(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Truncate(10 * time.Millisecond)
	}
	return d.Truncate(time.Second)
}
