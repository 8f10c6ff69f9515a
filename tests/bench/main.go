// Command bench prints the figures behind docs/speed.md for the library that it is built with.
// Run it through "make bench" or "make bench-features".
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

const scratchVariable = "BENCH_SCRATCH"

var parts = map[string]func(*comm.Comm){
	"calls": measureCalls, "services": measureServices, "stalls": measureStalls, "recovery": measureRecovery,
	"requests": measureRequests, "programs": measurePrograms, "growth": measureGrowth, "recorded": func(c *comm.Comm) { pingPong(c, 8) },
	"values": func(c *comm.Comm) { values(c); longValue(c) }, "restart": measureRestart, "foreign": measureForeign, "nothing": func(*comm.Comm) {},
	"sums": measureSums, "grids": measureGrids, "series": measureSeries,
}

var (
	part    = flag.String("part", "", "run as a rank of this part")
	jobs    = flag.Int("jobs", 3, "the number of jobs whose median counts")
	profile = flag.String("profile", "", "with -part, the file for the first rank's profile")
	twin    = flag.Bool("twin", false, "compare whole jobs with those of the C twin")
	only    = flag.String("only", "", "a regular expression for the features to measure; features.go has their names")
)

// figures holds each job's value of every figure.
type figures map[string][]float64

func main() {
	flag.Parse()
	if *part != "" {
		mpi.Run(runPart)
		return
	}
	scratch := get(os.MkdirTemp("", "bench"))
	defer func() { must(os.RemoveAll(scratch)) }()
	must(os.Setenv(scratchVariable, scratch))

	if *twin {
		compareWithTwin(scratch)
	} else {
		measureFeatures(scratch)
	}
}

// matching takes what the user has given for a flag. Case does not matter.
func matching(flagName, expression string) *regexp.Regexp {
	pattern, err := regexp.Compile("(?i)" + expression)
	if err != nil {
		panic(fmt.Sprintf("-%s: %v", flagName, err))
	}
	return pattern
}

func runPart(ctx context.Context, world *comm.Comm) error {
	if *profile != "" && world.Rank() == 0 {
		must(pprof.StartCPUProfile(get(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	if *part == "twin" {
		measureTwin(ctx, world)
	} else {
		parts[*part](world)
	}
	return nil
}

func asRank(part string, env ...string) []string {
	return slices.Concat([]string{"env"}, env, []string{get(os.Executable()), "-part", part})
}

// startingEnvironment lacks the cures that mpiguard has set as this program loaded, which a C program must not inherit.
func startingEnvironment() []string {
	return strings.FieldsFunc(string(get(os.ReadFile("/proc/self/environ"))), func(r rune) bool { return r == 0 })
}

func run(command ...string) string {
	job := exec.Command("timeout", append([]string{"-k", "5", "300"}, command...)...)
	job.Env = append(startingEnvironment(), scratchVariable+"="+os.Getenv(scratchVariable))
	output, err := job.CombinedOutput()
	if err != nil {
		panic(fmt.Sprintf("%q: %v\n%s", command, err, output))
	}
	return string(output)
}

func launch(ranks int, command ...string) string {
	return run(append([]string{os.Getenv("MPITEST_LAUNCHER"), "-n", strconv.Itoa(ranks)}, command...)...)
}

func (f figures) collect(prefix, output string) {
	for line := range strings.Lines(output) {
		name, text, _ := strings.Cut(strings.Trim(line, "\x00\n"), " = ")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			f[prefix+name] = append(f[prefix+name], value)
		}
	}
}

func (f figures) ratio(name string, numerator, denominator []string) {
	f[name] = append(f[name], timed(func() { launch(2, numerator...) })/timed(func() { launch(2, denominator...) }))
}

func compile(output string, args ...string) {
	compiler := strings.TrimSpace(run("go", "env", "CC"))
	if !strings.Contains(compiler, "mpicc") {
		args = slices.Concat(args, strings.Fields(os.Getenv("CGO_CFLAGS")+" "+os.Getenv("CGO_LDFLAGS")), []string{"-lmpi"})
	}
	run(append([]string{compiler, "-O2", "-Itests/bench", "-o", output}, args...)...)
}
