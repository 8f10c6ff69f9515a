package watchdog

import (
	"fmt"
	"os"
	"time"

	"github.com/mpiguard/mpiguard/internal/diagnosis/hang"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/diagnosis/reportfile"
	"github.com/mpiguard/mpiguard/internal/process/ending"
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

// hangReporter surveys the job when a rank asks for that, and decides whether to report or to abort.
// Its fields belong to one goroutine.
type hangReporter struct {
	Config
	// These are the times of the last report, of the last proof that the stacks did not confirm, and of the last status.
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

func (r *hangReporter) gather(d detail) surveyResult {
	s, silent := survey.Ask(d)
	s.Dead = len(r.Events.Dead())
	var finding hang.Finding
	if d != quietOnly {
		s.Cost += costOf(func() { finding = r.analyze(s) })
	}
	return surveyResult{s, finding, hang.RanksOf(silent...)}
}

func (r *hangReporter) analyze(s hang.Snapshot) hang.Finding {
	finding := hang.Analyze(s, r.Size)
	if r.Strict && finding.Proof == "" {
		finding.Proof = hang.Deadlock(s, r.Size, finding)
	}
	if r.Strict && finding.Proof != "" && hang.HasStandardSend(s) {
		finding.Proof += "; if it ends without check=strict, the program relies on buffering"
	}
	return finding
}

func (r *hangReporter) report(result surveyResult, headline string) string {
	found := hang.NewReport(headline, result.Snapshot, result.Finding, result.silent)
	found.Dead, found.Time = hang.RanksOf(r.Events.Dead()...), report.Now()
	found.Foreign = hang.RanksIn(peerlist.Foreign())
	reportfile.Save("hang", found)
	return found.String()
}

func (r *hangReporter) timedOut(result surveyResult) bool {
	return r.Timeout > 0 && result.Quiet >= r.Timeout
}

// reportDue allows one report for each stretch without progress.
func (r *hangReporter) reportDue(result surveyResult) bool {
	return r.Report > 0 && result.Quiet >= r.Report && time.Since(r.reported) > result.Quiet-r.Report/2
}

// confirm tells whether a proof from the stacks has stood for long enough. The ranks
// answer at different moments, so a new one may rest on a message that is on its way.
func (r *hangReporter) confirm(proof string) bool {
	stood := proof != "" && (proof == r.proof || proof == r.unconfirmed)
	r.unconfirmed = proof
	return stood
}

// look makes the survey without stacks, and tells whether a proof has stood for long enough to ask for them.
func (r *hangReporter) look() (result surveyResult, proofDue bool) {
	mayConfirm := time.Since(r.refuted) >= refutedFor && r.stacksRest.isOver()
	if !r.waitsRest.isOver() && (r.proof == "" || !mayConfirm) {
		return r.gather(quietOnly), false
	}
	result = r.gather(withWaits)
	r.Log.Debug("watchdog surveys the waits", "cost", result.Cost)
	r.waitsRest.take(result.Cost)
	if result.Proof != r.proof {
		r.proof, r.proven = result.Proof, time.Now()
	}
	return result, r.proof != "" && time.Since(r.proven) >= proofStands && mayConfirm
}

// examine answers a suspicion. It asks for the stacks, which stops every rank for a moment, only if something is due.
func (r *hangReporter) examine() {
	result, proofDue := r.look()
	reportDue := r.reportDue(result) && (r.stacksRest.isOver() || result.Quiet >= slowFactor*r.Report)
	if !proofDue && !r.timedOut(result) && !reportDue {
		return
	}

	result = r.gather(withStacks)
	r.stacksRest.take(result.Cost)
	confirmed := proofDue && r.confirm(result.Proof)
	headline := fmt.Sprint("no rank has made progress for ", rounded(result.Quiet))
	switch {
	case confirmed:
		ending.AbortTogether(exit.Hang, r.report(result, "the job can never end: "+result.Proof), "the proven hang")
	case r.timedOut(result):
		result.Proof = ""
		ending.AbortTogether(exit.Hang, r.report(result, headline), "hang_timeout")
	case r.reportDue(result) && (!result.Slow || result.Quiet >= slowFactor*r.Report):
		result.Proof, r.reported = "", time.Now()
		fmt.Fprint(os.Stderr, r.report(result, headline))
	}
	if proofDue {
		r.refuted = time.Now()
	}
}

func (r *hangReporter) reportOnDemand() {
	if time.Since(r.demanded) < requestWindow {
		return
	}
	result := r.gather(withStacks)
	result.Proof, result.Slow, r.demanded = "", false, time.Now()
	fmt.Fprint(os.Stderr, r.report(result, fmt.Sprintf("status of the job, on SIGUSR1; the last progress was %v ago", rounded(result.Quiet))))
}

func rounded(d time.Duration) time.Duration {
	if d < time.Second {
		return d.Truncate(10 * time.Millisecond)
	}
	return d.Truncate(time.Second)
}
