package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/internal/flight"
	"github.com/mpiguard/mpiguard/internal/report"
)

func read(command string, args []string) error {
	flags := newFlags()
	name, asJSON := flags.String("job", "", ""), flags.Bool("json", false, "")
	if err := parse(flags, args); err != nil {
		return err
	}
	dir := flags.Arg(0)
	if err := parse(flags, flags.Args()[min(flags.NArg(), 1):]); err != nil { // Flags may follow the folder.
		return err
	}
	if dir == "" || flags.NArg() > 0 {
		return usageError{fmt.Errorf("%s takes one folder", command)}
	}
	job, others, err := pick(dir, *name)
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
	summary := job.Summarize()
	if summary.Size == 0 {
		return fmt.Errorf("no rank of job %s can be read: %s", job.Name, strings.Join(summary.Faults[:min(len(summary.Faults), 1)], ""))
	}
	if *asJSON {
		return json.NewEncoder(os.Stdout).Encode(summary)
	}
	if fmt.Print(summary); len(others) > 0 {
		fmt.Printf("The folder holds %d more, such as -job %s.\n", len(others), report.OneLine(others[len(others)-1].Name))
	}
	return nil
}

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
