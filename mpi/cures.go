package mpi

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/ending"
	"github.com/mpiguard/mpiguard/internal/process/exit"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peer"
)

// chooseCures revises the variables that were set as the program loaded, now that the options are known.
func (j *job) chooseCures() error {
	native.ChooseCures(!j.AllAreOurs())
	return nil
}

func (j *job) cureReceives() error {
	native.CureReceives()
	return nil
}

// watchSharedQueue has this rank die if another's death has blocked its queue. Nothing can mend that, but the others can repair a second death.
func watchSharedQueue() error {
	// A live sender can lose its core between its two writes, but not for five seconds. Beats do not pass while a job is suspended.
	const beatsUntilBlocked = 5 * time.Second / peer.SlowBeat
	queue := native.OwnSharedQueue()
	if queue == "" {
		return nil
	}
	beats := 0
	ending.At(ending.StopWatchingQueue, peer.Every(peer.SlowBeat, func() {
		beats++
		if !launcher.AnyEnded() || !queue.LacksHead() {
			beats = 0
		}
		if beats == int(beatsUntilBlocked) {
			const cause = "this rank can receive no more, since another was killed while it wrote to this one's queue in Open MPI's shared memory"
			ending.Die(exit.ByDeath.WithStatus(1), report.Format(cause, nil), "the watch on the queue", launcher.Die)
		}
	}))
	return nil
}

func (j *job) dropNeedlessGuard() error {
	if j.hasOthers {
		return native.DropNeedlessGuard(0)
	}
	return native.DropNeedlessGuard(cmp.Or(j.private, native.Self()))
}

// warnOfSlowNetwork speaks once for the job. The first rank's host may be the only one that has the setting, or no card.
func (j *job) warnOfSlowNetwork() error {
	worst := []int32{int32(native.CostlyHazard())}
	if j.Peers {
		if err := native.Combine(j.private, worst, native.Max); err != nil {
			return err
		}
	}
	hazard := native.PageHazard(worst[0])
	if hazard != native.NoHazard && j.isFirst() {
		report.Warn("the RDMA network's registration caches are off, which can make long messages up to 6 times slower; " + hazard.Advice())
	}
	return nil
}

func warnOfMissingCures() {
	var lapsed []string
	advice := ""
	for _, quirk := range native.Quirks() {
		why := quirk.WhyNotCured()
		if why == "" {
			continue
		}
		lapsed = append(lapsed, fmt.Sprintf("%s=%s (%s), so %s", quirk.Variable, quirk.Value, why, quirk.Fault))
		if quirk.IsOfCache() {
			advice = "; the registration caches are not safe as they are: " + native.CacheAdvice()
		}
	}
	if lapsed != nil {
		report.Warn("a cure is not in force, and must be set for all ranks before MPI starts: " + strings.Join(lapsed, "; ") + advice)
	}
}
