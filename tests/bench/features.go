package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/mpiguard/mpiguard/mpi"
)

// feature is a set of jobs that gives some rows of the table.
type feature struct {
	name    string
	measure func(f figures, scratch string)
}

var features = []feature{
	partAlone("calls"), partAlone("requests"), partAlone("programs"), partAlone("sums"), partAlone("grids"), partAlone("services"), partAlone("series"),
	{"values", figures.compareValues}, {"recorder", figures.compareRecorder}, {"foreign", figures.compareForeign}, {"checks", figures.compareChecks},
	{"poller", figures.comparePoller}, {"start", figures.compareStart}, {"saving", figures.compareSaving}, {"recovery", figures.compareRecovery},
}

func partAlone(name string) feature {
	return feature{name, func(f figures, _ string) { f.collect("", launch(2, asRank(name)...)) }}
}

func measureFeatures(scratch string) {
	pattern := matching("only", *only)
	chosen := slices.DeleteFunc(slices.Clone(features), func(f feature) bool { return !pattern.MatchString(f.name) })
	if len(chosen) == 0 {
		panic(fmt.Sprintf("-only %q matches none of the features, which have names like %q", *only, features[0].name))
	}
	f := figures{}
	for range *jobs {
		for _, feature := range chosen {
			feature.measure(f, scratch)
		}
	}
	library := mpi.Library()
	fmt.Printf("%s %s, median of %d jobs\n\n%s", library.Vendor, library.Version, *jobs, f.table())
}

// command builds one of the project's commands, unless that has been done.
func command(scratch, name string) string {
	path := scratch + "/" + name
	if _, err := os.Stat(path); err != nil {
		run("go", "build", "-o", path, "./cmd/"+name)
	}
	return path
}

// compareSetting lets whole jobs of the demo's solver alternate, with the setting and without.
func (f figures) compareSetting(name, setting, scratch string) {
	heat := []string{command(scratch, "mpirun-demo"), "heat", "-size", "1024", "-steps", "1000"}
	for range 3 {
		f.ratio(name, append([]string{"env", setting}, heat...), heat)
	}
}

func (f figures) compareValues(scratch string) {
	f.collect("", launch(2, asRank("values")...))
	if library := mpi.Library(); library.Vendor == "Open MPI" && library.Version < "5" { // Debian builds mpi4py for its Open MPI.
		compile(scratch+"/loops.so", "-shared", "-fPIC", "tests/bench/loops.c")
		f.collect("", launch(2, "/usr/bin/python3", "tests/bench/futures.py"))
		f.collect("", launch(2, "/usr/bin/python3", "tests/bench/peer.py", scratch+"/loops.so"))
	}
}

func (f figures) compareRecorder(scratch string) {
	f.collect("recorded ", launch(2, asRank("recorded", "MPIGUARD_REPORT_DIR="+scratch)...))
	f.collect("unrecorded ", launch(2, asRank("recorded")...))
	f.compareSetting("recorder", "MPIGUARD_REPORT_DIR="+scratch, scratch)
}

func (f figures) compareForeign(scratch string) {
	f.collect("", launch(1, asRank("foreign")...))
	f.collect("recorded ", launch(1, asRank("foreign", "MPIGUARD_REPORT_DIR="+scratch)...))
}

func (f figures) compareChecks(scratch string) {
	f.collect("", launch(2, asRank("growth", "MPIGUARD_CHECK=on")...))
	f.compareSetting("check", "MPIGUARD_CHECK=on", scratch)
	f.compareSetting("strict", "MPIGUARD_CHECK=strict", scratch)
}

func (f figures) comparePoller(string) {
	for range 3 {
		f.collect("", launch(2, asRank("stalls")...))
		f.collect("no poller ", launch(2, asRank("stalls", "MPIGUARD_PEERS=off")...))
	}
}

func (f figures) compareStart(scratch string) {
	compile(scratch+"/nothing", "tests/testdata/nothing.c")
	for range 3 {
		f.ratio("init", asRank("nothing"), []string{"env", scratch + "/nothing"})
	}
}

func (f figures) compareRecovery(scratch string) {
	f.collect("", run(append([]string{command(scratch, "mpiguard"), "run", os.Getenv("MPITEST_LAUNCHER"), "-n", "2"}, asRank("restart")...)...))
	if library := mpi.Library(); library.Vendor == "Open MPI" && library.Version >= "5" {
		for ranks := 3; ranks <= 4; ranks++ {
			f.collect("", launch(ranks, append([]string{"--with-ft", "ulfm"}, asRank("recovery")...)...))
		}
	}
}
