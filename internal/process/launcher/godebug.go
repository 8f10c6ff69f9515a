package launcher

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// KeepPages is the part of GODEBUG with which Go leaves a registered page at its address.
const KeepPages = "madvdontneed=0"

// DebugValue reads a setting from GODEBUG as Go's runtime does: the last number wins, and spaces and case count.
func DebugValue(godebug, name string) (value int, given bool) {
	for field := range strings.SplitSeq(godebug, ",") {
		text, named := strings.CutPrefix(field, name+"=")
		n, err := strconv.ParseInt(text, 10, 32)
		if named && err == nil {
			value, given = int(n), true
		}
	}
	return value, given
}

// KeepPagesEnvironment returns the variables with which any launcher gives KeepPages to the ranks on all
// hosts. The user's GODEBUG stays, and so does their own madvdontneed. Hydra passes everything on by itself.
func KeepPagesEnvironment(getenv func(string) string, command string) []string {
	godebug := getenv("GODEBUG")
	_, given := DebugValue(godebug, "madvdontneed")
	if !given {
		godebug = strings.TrimPrefix(godebug+","+KeepPages, ",")
	}
	// Open MPI 5 passes on the variables that match these patterns.
	const patterns = "PMIX_MCA_pmdl_ompi_include_envars"
	variables := []string{"GODEBUG=" + godebug}
	if getenv(patterns) != "" || !isInParameterFile(getenv, command, "pmdl_ompi_include_envars") {
		variables = append(variables, patterns+"="+cmp.Or(getenv(patterns), "OMPI_*,OPAL_*")+",GODEBUG")
	}
	// Open MPI 4 refuses its list of variables beside the flag -x, so its daemons get the value, and their ranks inherit it.
	// A shell reads this command on the other host. An agent of the user's may be a container, and is left alone.
	const agent = "OMPI_MCA_orte_launch_agent"
	if plainWord.MatchString(godebug) && getenv(agent) == "" && !isInParameterFile(getenv, command, "orte_launch_agent") {
		variables = append(variables, agent+"=env GODEBUG="+godebug+" orted")
	}
	// srun passes everything on, unless sbatch has had the flag --export.
	const export = "SLURM_EXPORT_ENV"
	list := getenv(export)
	switch {
	case strings.EqualFold(list, "NONE"):
		variables = append(variables, export+"=GODEBUG")
	case list != "" && !strings.EqualFold(list, "NIL") && !slices.Contains(strings.Split(strings.ToUpper(list), ","), "ALL"):
		variables = append(variables, export+"="+list+",GODEBUG")
	}
	return variables
}

var plainWord = regexp.MustCompile(`^[\w=,.:+-]*$`)

// isInParameterFile tells whether the user or the site has set a parameter in a file, which a variable would override.
func isInParameterFile(getenv func(string) string, command, parameter string) bool {
	paths := strings.FieldsFunc(getenv("OMPI_MCA_mca_base_param_files"), func(r rune) bool { return r == ',' || r == ':' })
	paths = append(paths, getenv("HOME")+"/.openmpi/mca-params.conf", getenv("HOME")+"/.pmix/mca-params.conf")
	folders := []string{"/etc", "/etc/openmpi", getenv("OPAL_SYSCONFDIR"), getenv("OPAL_PREFIX") + "/etc"}
	for _, program := range []string{command, "mpirun"} {
		path, err := exec.LookPath(program)
		if err == nil {
			path, _ = filepath.EvalSymlinks(path)
			folders = append(folders, filepath.Join(path, "../../../etc"))
		}
	}
	for _, folder := range folders {
		paths = append(paths, folder+"/openmpi-mca-params.conf", folder+"/pmix-mca-params.conf")
	}
	setting := regexp.MustCompile(`(?m)^[ \t]*` + parameter + `\b`)
	return slices.ContainsFunc(paths, func(path string) bool {
		text, _ := os.ReadFile(path)
		return setting.Match(text)
	})
}
