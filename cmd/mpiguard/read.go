package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

// read is the commands report, profile and trace, which all read the records of one job.
func read(command string, args []string) error {
	flags := newFlags()
	name, asJSON := flags.String("job", "", ""), flags.Bool("json", false, "")
	var pprof *string
	if command == "profile" {
		flags.Func("pprof", "", func(path string) error { pprof = &path; return nil })
	}
	dirs, err := parseAround(flags, args)
	if err != nil {
		return err
	}
	if len(dirs) != 1 || dirs[0] == "" {
		return mistake("%s takes one folder", command)
	}
	job, others, err := pick(dirs[0], *name)
	if err != nil {
		return err
	}
	if command == "trace" {
		faults, err := job.WriteTrace(os.Stdout)
		for _, fault := range faults {
			say("warning: %s", fault)
		}
		return err
	}
	var answer fmt.Stringer
	if command == "profile" {
		answer, err = readProfile(job, pprof)
	} else {
		summary := job.Summarize()
		if summary.Size == 0 {
			return unreadable(job, summary.Faults)
		}
		answer = summary
	}
	switch {
	case err != nil:
		return err
	case *asJSON:
		return json.NewEncoder(os.Stdout).Encode(answer)
	}
	fmt.Print(answer)
	if len(others) > 0 {
		fmt.Printf("The folder holds %d more of these records, such as -job %s.\n", len(others), report.OneLine(others[len(others)-1].Name))
	}
	return nil
}

func unreadable(job flight.Job, faults []string) error {
	return fmt.Errorf("no rank of job %s can be read: %s", job.Name, cmp.Or(faults...))
}

// readProfile returns the job's profile, and also writes it for pprof if a path is given.
func readProfile(job flight.Job, pprof *string) (flight.Profile, error) {
	p := job.Profile()
	switch {
	case p.Size == 0:
		return p, unreadable(job, p.Faults)
	case len(p.Ranks) == 0 && len(p.Incomplete) > 0:
		return p, fmt.Errorf("the record of job %s has no totals; the job may have only just begun, or its folder may be full", job.Name)
	case len(p.Ranks) == 0:
		return p, fmt.Errorf("job %s was recorded by an earlier mpiguard, which kept no totals; report and trace can read it", job.Name)
	case pprof == nil:
		return p, nil
	}
	if err := writePprof(*pprof, job, p.Seconds); err != nil {
		return p, fmt.Errorf("cannot write the profile for pprof: %w", err)
	}
	return p, nil
}

// pick returns the latest job in dir whose name begins with name, and all the other jobs.
func pick(dir, name string) (job flight.Job, others []flight.Job, err error) {
	jobs, err := flight.Jobs(dir)
	if err != nil {
		return job, nil, err
	}
	for i, job := range slices.Backward(jobs) {
		if strings.HasPrefix(job.Name, strings.ToUpper(strings.TrimSpace(name))) {
			return job, slices.Delete(jobs, i, i+1), nil
		}
	}
	if name != "" {
		return job, nil, fmt.Errorf("%q holds no job %q", dir, name)
	}
	return job, nil, fmt.Errorf("%q holds no record of a job; run one with MPIGUARD_REPORT_DIR set to it", dir)
}
