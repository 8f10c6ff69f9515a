// Command bench prints the figures behind docs/speed.md for the library that it is built with.
// Run it through "make bench".
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

const scratchVariable = "BENCH_SCRATCH"

var parts = map[string]func(*comm.Comm){
	"calls": measureCalls, "services": measureServices, "stalls": measureStalls, "long": measureLong, "recovery": measureRecovery,
	"requests": measureRequests, "programs": measurePrograms, "growth": measureGrowth, "recorded": func(c *comm.Comm) { short.pingPong(c, 8) },
	"values": func(c *comm.Comm) { values(c); longValue(c) }, "restart": measureRestart, "foreign": measureForeign, "nothing": func(*comm.Comm) {},
	"sums": measureSums, "grids": measureGrids, "series": measureSeries,
}

var (
	part    = flag.String("part", "", "run as a rank of this part")
	jobs    = flag.Int("jobs", 3, "the number of jobs whose median counts")
	plot    = flag.String("plot", "latency.svg", "the file for the plot of latency against size")
	profile = flag.String("profile", "", "with -part, the file for the first rank's profile")
	twin    = flag.Bool("twin", false, "compare whole jobs with those of the C twin")
	only    = flag.Bool("calls", false, "measure the calls only")
)

// figures holds each job's value of every figure.
type figures map[string][]float64

func main() {
	if flag.Parse(); *part != "" {
		mpi.Run(runPart)
		return
	}
	scratch := get(os.MkdirTemp("", "bench"))
	defer func() { must(os.RemoveAll(scratch)) }()
	must(os.Setenv(scratchVariable, scratch))

	if *twin {
		compareWithTwin(scratch)
		return
	}
	f := figures{}
	for range callJobs() {
		f.collect("", launch(2, asRank("calls")...))
		f.collect("", launch(2, asRank("requests")...))
		f.collect("", launch(2, asRank("programs")...))
		f.collect("", launch(2, asRank("values")...))
		f.collect("", launch(2, asRank("sums")...))
		f.collect("", launch(2, asRank("grids")...))
		f.collect("recorded ", launch(2, asRank("recorded", "MPIGUARD_REPORT_DIR="+scratch)...))
		f.collect("", launch(1, asRank("foreign")...))
		f.collect("recorded ", launch(1, asRank("foreign", "MPIGUARD_REPORT_DIR="+scratch)...))
		f.collect("unrecorded ", launch(2, asRank("recorded")...))
	}
	if !*only {
		f.compareJobs(scratch)
	}
	library := mpi.Library()
	fmt.Printf("%s %s, median of %d jobs for the calls and %d for the rest\n\n%s", library.Vendor, library.Version, callJobs(), *jobs, f.table())
	must(os.WriteFile(*plot, []byte(f.plot(library.Vendor+" "+library.Version)), 0o666))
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

// callJobs is higher, since short calls vary most from job to job.
func callJobs() int { return 2**jobs + 1 }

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

var largeFragments = []string{
	"OMPI_MCA_btl_vader_max_send_size=262144", "OMPI_MCA_btl_vader_segment_size=33554432",
	"OMPI_MCA_btl_sm_max_send_size=262144", "OMPI_MCA_btl_sm_segment_size=33554432",
}

const uncured = "OMPI_MCA_pml_ob1_max_rdma_per_request=4"

var overTCP = []string{"OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo"}

// compareJobs measures what cannot alternate within a job, by alternating jobs.
func (f figures) compareJobs(scratch string) {
	library := mpi.Library()
	compile(scratch+"/nothing", "tests/testdata/nothing.c")
	compile(scratch+"/loops.so", "-shared", "-fPIC", "tests/bench/loops.c")
	run("go", "build", "-o", scratch+"/demo", "./cmd/mpirun-demo")
	run("go", "build", "-o", scratch+"/mpiguard", "./cmd/mpiguard")
	heat := []string{scratch + "/demo", "heat", "-size", "1024", "-steps", "1000"}
	for range *jobs {
		f.collect("", launch(2, asRank("services")...))
		f.collect("", launch(2, asRank("series")...))
		f.compareSaving(scratch)
		f.collect("", launch(2, asRank("growth", "MPIGUARD_CHECK=on")...))
		f.collect("", run(append([]string{scratch + "/mpiguard", "run", os.Getenv("MPITEST_LAUNCHER"), "-n", "2"}, asRank("restart")...)...))
		for range 3 {
			f.collect("", launch(2, asRank("stalls")...))
			f.collect("no poller ", launch(2, asRank("stalls", "MPIGUARD_PEERS=off")...))
			f.ratio("check", append([]string{"env", "MPIGUARD_CHECK=on"}, heat...), heat)
			f.ratio("strict", append([]string{"env", "MPIGUARD_CHECK=strict"}, heat...), heat)
			f.ratio("recorder", append([]string{"env", "MPIGUARD_REPORT_DIR=" + scratch}, heat...), heat)
			f.ratio("init", asRank("nothing"), []string{"env", scratch + "/nothing"})
		}
		if library.Vendor != "Open MPI" {
			continue
		}
		for range 2 {
			f.collect("", launch(2, asRank("long")...))
			f.collect("single copy ", launch(2, asRank("long", "OMPI_MCA_btl_vader_single_copy_mechanism=cma", uncured)...))
			f.collect("tuned ", launch(2, asRank("long", largeFragments...)...))
		}
		f.collect("TCP ", launch(2, asRank("long", overTCP...)...))
		f.collect("TCP uncured ", launch(2, asRank("long", append(overTCP, uncured)...)...))
		if library.Version >= "5" {
			for ranks := 3; ranks <= 4; ranks++ {
				f.collect("", launch(ranks, append([]string{"--with-ft", "ulfm"}, asRank("recovery")...)...))
			}
		} else { // Debian builds mpi4py for its Open MPI.
			f.collect("", launch(2, "/usr/bin/python3", "tests/bench/futures.py"))
			f.collect("", launch(2, "/usr/bin/python3", "tests/bench/peer.py", scratch+"/loops.so", strings.Trim(fmt.Sprint(plottedSizes), "[]")))
		}
	}
}
