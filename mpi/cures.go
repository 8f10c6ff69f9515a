package mpi

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mpiguard/mpiguard/internal/calls/native"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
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
