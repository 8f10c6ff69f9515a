package native

// #include "shim.h"
import "C"

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/param"
)

// This file has the cures that are variables, which a library reads as it starts.

// The cures go in as the program loads, so that they also reach an MPI_Init made
// by another package.
func init() {
	C.mpiguard_quirks = C.uint32_t(faults())
	// In a library this runs beside the C main program, which may be in MPI_Init.
	if HasHost() {
		return
	}
	settings, _, err := param.Load(nil)
	ChooseCures(err != nil || !settings.AllAreOurs())
}

// cures is what ChooseCures was last told, and what it has done to each variable.
var cures struct {
	sync.Mutex
	foreignRanks bool
	changes      map[string]change
}

type change struct{ before, after string }

// ChooseCures sets the variables that suit the job, in place of those that it has set before, unless
// MPI has started. Other programs do not get them, so beside those it sets none that must match.
func ChooseCures(foreignRanks bool) {
	cures.Lock()
	defer cures.Unlock()
	cures.foreignRanks = foreignRanks
	if Initialized() {
		return
	}
	withdrawCures()
	setChecksReads(!foreignRanks && canCheckReads())
	// Even an mpiguard program may start MPI before its Go code is loaded.
	mayDiffer := foreignRanks || launcher.StartsSeveralPrograms()
	for _, q := range Quirks() {
		if q.Variable == "" || q.mustMatch && mayDiffer || q.whyNotSet() != "" {
			continue
		}
		theirs := configured(q.Variable)
		value := q.mergedWith(theirs)
		if value != theirs {
			cures.changes[q.Variable] = change{os.Getenv(q.Variable), value}
			_ = os.Setenv(q.Variable, value)
		}
	}
	if _, ours := cures.changes[ucxWarningsVariable]; ours {
		C.mpiguard_quiet_ucx()
	}
}

// whyNotSet says why the variable would make the library fail here, or returns "".
func (q Quirk) whyNotSet() string {
	if q.obstacle == nil {
		return ""
	}
	return q.obstacle()
}

// withdrawCures gives the variables that we have set their earlier values.
func withdrawCures() {
	for variable, c := range cures.changes {
		switch {
		case os.Getenv(variable) != c.after: // The program has set it since.
		case c.before == "":
			_ = os.Unsetenv(variable)
		default:
			_ = os.Setenv(variable, c.before)
		}
	}
	cures.changes = map[string]change{}
}

// mergedWith adds to a list of components that the user or the site excludes, and leaves any other value of theirs alone.
func (q Quirk) mergedWith(theirs string) string {
	switch {
	case theirs == "":
		return q.Value
	case theirs[0] == '^' && q.Value[0] == '^':
		missing := slices.DeleteFunc(words(q.Value), func(word string) bool { return slices.Contains(words(theirs), word) })
		return "^" + strings.Join(append(words(theirs), missing...), ",")
	}
	return theirs
}

func noteNoForeignRanks() {
	cures.Lock()
	defer cures.Unlock()
	cures.foreignRanks = false
}

// missesForeignRanks tells whether there are such ranks, and the variable is our doing, so that they do not have it.
func missesForeignRanks(variable string) bool {
	cures.Lock()
	defer cures.Unlock()
	_, ours := cures.changes[variable]
	return ours && cures.foreignRanks
}

// useOwnSessionFolder keeps a job of one process out of the folder that all of the user's jobs share, and
// that each removes if it finds it empty. The library makes and removes the new one. Children must not inherit it.
func useOwnSessionFolder() (unset func()) {
	const variable = mcaPrefix + "orte_top_session_dir"
	// The ranks that one of these launchers has started need a common folder.
	launched := slices.ContainsFunc([]string{"PMIX_RANK", "SLURM_STEP_ID", "FLUX_JOB_ID", "ALPS_APP_PE"}, func(mark string) bool { return os.Getenv(mark) != "" })
	if !has(C.MPIGUARD_SHARES_SESSION_FOLDER) || launched || configured(variable) != "" {
		return func() {}
	}
	base := cmp.Or(configured(mcaPrefix+"orte_tmpdir_base"), os.Getenv("TMPDIR"), os.Getenv("TEMP"), os.Getenv("TMP"), "/tmp")
	_ = os.Setenv(variable, filepath.Join(base, "ompi."+rand.Text()))
	return func() { _ = os.Unsetenv(variable) }
}

// words splits the value of a variable that is a list, and drops the ^ that makes it one of exclusions.
func words(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return strings.ContainsRune("^, \t", r) })
}

func containsAny(list []string, wanted ...string) bool {
	return slices.ContainsFunc(wanted, func(word string) bool { return slices.Contains(list, word) })
}

// inForce returns the value that the library has for the quirk's variable, or will have.
// Open MPI's override file, and a value from before this program loaded, show only in the library.
func (q Quirk) inForce() string {
	if q.Variable == rdmaVariable {
		return cmp.Or(rdmaInForce(), configured(q.Variable))
	}
	text := parameter(q.Variable)
	if text != nil && q.Value[0] == '^' {
		return C.GoString(*(**C.char)(text))
	}
	return configured(q.Variable)
}

// WhyNotCured says why the quirk's cure is not in force, or is "" if it is or need not be.
func (q Quirk) WhyNotCured() string {
	switch {
	case q.Variable == "", q.Variable == rdmaVariable && avoidsOB1(), q.mustMatch && isUnused(q.Variable):
		return ""
	case !q.isCuredBy(q.inForce()):
		return cmp.Or(q.whyNotSet(), fmt.Sprintf("it is %q", q.inForce()))
	case q.Variable == rdmaVariable && someRankOffers.Load():
		return "another rank lacks it"
	case (q.Variable == rdmaVariable || q.mustMatch) && missesForeignRanks(q.Variable):
		return "only the mpiguard ranks have it"
	}
	return ""
}

func (q Quirk) isCuredBy(value string) bool {
	theirs := words(value)
	switch {
	case len(theirs) == 0:
		return false
	case q.Value[0] == '^' && value[0] == '^':
		return slices.Contains(theirs, words(q.Value)[0]) // The others are seldom built.
	case q.Value[0] == '^':
		return !containsAny(theirs, words(q.Value)...)
	}
	safe := slices.Concat(words(q.Value), q.alike)
	return !slices.ContainsFunc(theirs, func(word string) bool { return !slices.Contains(safe, word) })
}
