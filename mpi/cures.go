package mpi

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mpiguard/mpiguard/internal/native"
	"github.com/mpiguard/mpiguard/internal/report"
)

// chooseCures revises the variables that were set as the program loaded, now that the options are known.
func (j *job) chooseCures() error {
	native.ChooseCures(!j.AllAreOurs())
	return nil
}

func (j *job) dropNeedlessGuard() error {
	if j.hasOthers {
		return native.DropNeedlessGuard(0)
	}
	return native.DropNeedlessGuard(cmp.Or(j.private, native.Self()))
}

func warnOfLapsedCures() {
	var lapsed []string
	for _, quirk := range native.Quirks() {
		if why := quirk.Lapse(); why != "" {
			lapsed = append(lapsed, fmt.Sprintf("%s=%s (%s), so %s", quirk.Variable, quirk.Value, why, quirk.Fault))
		}
	}
	if lapsed != nil {
		report.Warn("a cure is not in force, and must be set for all ranks before MPI starts: " + strings.Join(lapsed, "; "))
	}
}
