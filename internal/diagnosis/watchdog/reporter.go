package watchdog

import (
	"fmt"
	"os"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/reportfile"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/event"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

const (
	// slowFactor delays the report on a job in which something is still running.
	slowFactor = 5
	// proofStands is how long a proof must hold: a last message may be on its way.
	proofStands = 1200 * time.Millisecond
	// refutedFor is how long stacks are spared after they have refuted a proof.
	refutedFor = 4 * time.Second
	// requestWindow is the time within which the launcher's signals to all ranks count as one.
	requestWindow = 500 * time.Millisecond
)

// hangReporter's fields belong to one goroutine.
type hangReporter struct {
	Config
	reported, refuted, demanded time.Time
	// proof has held since proven.
	proof  string
	proven time.Time
	// unconfirmed is a proof that the stacks have given once, in place of that one.
	unconfirmed string
	// stalledCycle is the last that was reported in a job that goes on.
	stalledCycle   []int
	stallsSurveyed time.Time
	// A survey that has found nothing is not repeated until its cost has been made up for.
	waitsRest, stacksRest, stallsRest rest
}

type surveyResult struct {
	hang.Snapshot
	hang.Finding
	silent hang.Ranks
}

func (j *hangReporter) gather(d detail) surveyResult {
	s, silent := survey.Ask(d)
	s.Dead = len(event.Dead())
	var finding hang.Finding
	if d != quietOnly {
		s.Cost += costOf(func() { finding = j.analyze(s) })
	}
	return surveyResult{s, finding, hang.RanksOf(silent...)}
}

func (j *hangReporter) analyze(s hang.Snapshot) hang.Finding {
	finding := hang.Analyze(s, j.Size)
	if j.Strict && finding.Proof == "" {
		finding.Proof = hang.Deadlock(s, j.Size, finding)
	}
	if j.Strict && finding.Proof != "" && hang.HasStandardSend(s) {
		finding.Proof += "; if it ends without check=strict, the program relies on buffering"
	}
	return finding
}

func (e surveyResult) report(headline string) string {
	found := hang.NewReport(headline, e.Snapshot, e.Finding, e.silent)
	found.Dead, found.Time = hang.RanksOf(event.Dead()...), report.Now()
	found.Foreign = hang.RanksIn(peerlist.Foreign())
	reportfile.Save("hang", found)
	return found.String()
}

func (j *hangReporter) timedOut(e surveyResult) bool { return j.Timeout > 0 && e.Quiet >= j.Timeout }

// reportDue allows one report for each stretch without progress.
func (j *hangReporter) reportDue(e surveyResult) bool {
	return j.Report > 0 && e.Quiet >= j.Report && time.Since(j.reported) > e.Quiet-j.Report/2
}

// confirm tells whether a proof from the stacks has stood for long enough. The ranks
// answer at different moments, so a new one may rest on a message that is on its way.
func (j *hangReporter) confirm(proof string) bool {
	stood := proof != "" && (proof == j.proof || proof == j.unconfirmed)
	j.unconfirmed = proof
	return stood
}

// look makes the survey without stacks, and tells whether a proof has stood for long enough to ask for them.
func (j *hangReporter) look() (e surveyResult, proofDue bool) {
	mayConfirm := time.Since(j.refuted) >= refutedFor && j.stacksRest.isOver()
	if !j.waitsRest.isOver() && (j.proof == "" || !mayConfirm) {
		return j.gather(quietOnly), false
	}
	e = j.gather(withWaits)
	j.Log.Debug("watchdog surveys the waits", "cost", e.Cost)
	j.waitsRest.take(e.Cost)
	if e.Proof != j.proof {
		j.proof, j.proven = e.Proof, time.Now()
	}
	return e, j.proof != "" && time.Since(j.proven) >= proofStands && mayConfirm
}

func (j *hangReporter) examine() {
	e, proofDue := j.look()
	reportDue := j.reportDue(e) && (j.stacksRest.isOver() || e.Quiet >= slowFactor*j.Report)
	if !proofDue && !j.timedOut(e) && !reportDue {
		return
	}

	e = j.gather(withStacks)
	j.stacksRest.take(e.Cost)
	confirmed := proofDue && j.confirm(e.Proof)
	headline := fmt.Sprint("no rank has made progress for ", rounded(e.Quiet))
	switch {
	case confirmed:
		ending.AbortTogether(exit.Hang, e.report("the job can never end: "+e.Proof), "the proven hang")
	case j.timedOut(e):
		e.Proof = ""
		ending.AbortTogether(exit.Hang, e.report(headline), "hang_timeout")
	case j.reportDue(e) && (!e.Slow || e.Quiet >= slowFactor*j.Report):
		e.Proof, j.reported = "", time.Now()
		fmt.Fprint(os.Stderr, e.report(headline))
	}
	if proofDue {
		j.refuted = time.Now()
	}
}

func (j *hangReporter) reportOnDemand() {
	if time.Since(j.demanded) < requestWindow {
		return
	}
	e := j.gather(withStacks)
	e.Proof, e.Slow, j.demanded = "", false, time.Now()
	fmt.Fprint(os.Stderr, e.report(fmt.Sprintf("status of the job, on SIGUSR1; the last progress was %v ago", rounded(e.Quiet))))
}

func rounded(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Truncate(10 * time.Millisecond)
	}
	return d.Truncate(time.Second)
}
