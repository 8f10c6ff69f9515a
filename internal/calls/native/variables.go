package native

// #include "shim.h"
import "C"

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/param"
)

// This file has the cures that are variables, which a library reads as it starts.

const mcaPrefix = "OMPI_MCA_"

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

// HasHost tells whether the Go code is a library in another program.
var HasHost = sync.OnceValue(func() bool {
	info, known := debug.ReadBuildInfo()
	return known && slices.ContainsFunc(info.Settings, func(s debug.BuildSetting) bool { return s.Key == "-buildmode" && strings.HasPrefix(s.Value, "c-") })
})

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
		if q.Variable == "" || q.mustMatch && mayDiffer || q.obstruction() != "" {
			continue
		}
		theirs := configured(q.Variable)
		if value := q.joinedTo(theirs); value != theirs {
			cures.changes[q.Variable] = change{os.Getenv(q.Variable), value}
			_ = os.Setenv(q.Variable, value)
		}
	}
	if _, ours := cures.changes[ucxWarningsVariable]; ours {
		quietLoadedUCX()
	}
}

func (q Quirk) obstruction() string {
	if q.obstacle == nil {
		return ""
	}
	return q.obstacle()
}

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

// joinedTo adds to a list of components that the user or the site excludes, and leaves any other value of theirs alone.
func (q Quirk) joinedTo(theirs string) string {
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

func words(list string) []string {
	return strings.FieldsFunc(strings.ToLower(list), func(r rune) bool { return strings.ContainsRune("^, \t", r) })
}

// parameter returns where the running Open MPI keeps a variable's value, or nil.
func parameter(variable string) unsafe.Pointer {
	name, isParameter := strings.CutPrefix(variable, mcaPrefix)
	if !isParameter || !Initialized() || Finalized() {
		return nil
	}
	return C.mpiguard_open_mpi_parameter(cString(name))
}

// isUnused tells whether the running Open MPI is known to have dropped the component that reads a variable.
func isUnused(variable string) bool {
	return parameter(mcaPrefix+"pml") != nil && parameter(variable) == nil
}

// inForce returns the value that the library has for the quirk's variable, or will have.
// Open MPI's override file, and a value from before this program loaded, show only in the library.
func (q Quirk) inForce() string {
	if q.Variable == rdmaVariable {
		return cmp.Or(rdmaInForce(), configured(q.Variable))
	}
	if text := parameter(q.Variable); text != nil && q.Value[0] == '^' {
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
		return cmp.Or(q.obstruction(), fmt.Sprintf("it is %q", q.inForce()))
	case q.Variable == rdmaVariable && someRankOffers.Load():
		return "another rank lacks it"
	case (q.Variable == rdmaVariable || q.mustMatch) && missesForeignRanks(q.Variable):
		return "only the mpiguard ranks have it"
	}
	return ""
}

func (q Quirk) isCuredBy(value string) bool {
	theirs := words(value)
	has := func(word string) bool { return slices.Contains(theirs, word) }
	switch {
	case len(theirs) == 0:
		return false
	case q.Value[0] == '^' && value[0] == '^':
		return has(words(q.Value)[0]) // The others are seldom built.
	case q.Value[0] == '^':
		return !slices.ContainsFunc(words(q.Value), has)
	}
	safe := slices.Concat(words(q.Value), q.alike)
	return !slices.ContainsFunc(theirs, func(word string) bool { return !slices.Contains(safe, word) })
}

// configured returns a variable's value, which for Open MPI may come from a file.
func configured(variable string) string {
	value := strings.TrimSpace(os.Getenv(variable))
	name, isParameter := strings.CutPrefix(variable, mcaPrefix)
	if value != "" || !isParameter {
		return value
	}
	if ULFM() {
		if value = ulfmProfile()[name]; value != "" {
			return value
		}
	}
	return parameterFiles()[name]
}

const ftParameter = "mpi_ft_enable"

func isTrue(value string) bool {
	n, err := strconv.Atoi(value)
	return err == nil && n != 0 || slices.Contains([]string{"true", "t", "enabled", "yes", "y"}, strings.ToLower(value))
}

// installed lists where a file of Open MPI's may be, most specific first.
func installed(variable, folder, debians, name string) []string {
	var paths []string
	if given := os.Getenv(variable); given != "" {
		paths = append(paths, filepath.Join(given, name))
	}
	for _, prefix := range []string{os.Getenv("OPAL_PREFIX"), filepath.Join(filepath.Dir(Linked().Path), "..")} {
		if prefix != "" {
			paths = append(paths, filepath.Join(prefix, folder, name))
		}
	}
	paths = append(paths, filepath.Join(debians, name))
	if i := slices.IndexFunc(paths, func(path string) bool { _, err := os.Stat(path); return err == nil }); i >= 0 {
		return paths[i : i+1]
	}
	return nil
}

// Asking through MPI_T would load every component, and fix the values before the cures are in.
var parameterFiles = sync.OnceValue(readParameterFiles)

func readParameterFiles() map[string]string {
	if Linked().Vendor != OpenMPI {
		return nil
	}
	if list := os.Getenv(mcaPrefix + "mca_base_param_files"); list != "" {
		return readParameters(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ':' }))
	}
	users := filepath.Join(os.Getenv("HOME"), ".openmpi/mca-params.conf")
	return readParameters(append([]string{users}, installed("OPAL_SYSCONFDIR", "etc", "/etc/openmpi", "openmpi-mca-params.conf")...))
}

var ulfmProfile = sync.OnceValue(func() map[string]string {
	return readParameters(installed("OPAL_PKGDATADIR", "share/openmpi", "/usr/share/openmpi", "amca-param-sets/ft-mpi"))
})

// readParameters lets an earlier file win, and within a file a later line, as Open MPI does.
func readParameters(paths []string) map[string]string {
	values := map[string]string{}
	for _, path := range slices.Backward(paths) {
		text, _ := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			line, _, _ = strings.Cut(line, "#")
			if name, value, found := strings.Cut(line, "="); found {
				values[strings.TrimSpace(name)] = strings.Trim(value, " \t\r\n\"")
			}
		}
	}
	return values
}
