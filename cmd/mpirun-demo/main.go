// Command mpirun-demo shows mpiguard at work. Start it under mpirun, with -h for its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
)

const usage = `Usage: mpirun -n RANKS mpirun-demo [COMMAND]

With no command, a tour of the error handlers.

Commands:
  fail [KIND]   make one rank fail, to show the report; alone, list the kinds
  heat [FLAGS]  solve the 2-D heat equation; "heat -h" lists the flags
  params        list the settings, and where their values came from
  doctor [DIR]  check the installation, with a trial file in DIR
`

const statusUsage = 2

// usageError is a mistake on the command line, which every rank sees alike.
type usageError struct{ error }

func mistake(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// job is a parsed command line.
type job struct {
	run     func(context.Context, *comm.Comm) error
	options []mpi.Option
}

func main() {
	args := os.Args[1:]
	if len(args) > 0 && word(args[0]) == "doctor" && len(args) <= 2 && !wantsHelp(args[1:]) {
		os.Exit(doctor(args[1:]))
	}
	j, err := parse(args)
	status := 0
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		if err == nil {
			err = j.run(ctx, world)
		}
		if !errors.As(err, new(usageError)) {
			return err
		}
		status = statusUsage
		if world.Rank() == 0 {
			fmt.Fprintf(os.Stderr, "mpirun-demo: %v\nRun mpirun-demo -h for help.\n", err)
		}
		return nil
	}, j.options...)
	os.Exit(status)
}

func word(arg string) string { return strings.ToLower(strings.TrimSpace(arg)) }

func wantsHelp(args []string) bool {
	return len(args) > 0 && (word(args[0]) == "-h" || strings.TrimLeft(word(args[0]), "-") == "help")
}

func parse(args []string) (job, error) {
	if len(args) == 0 {
		return job{run: tour}, nil
	}
	command, rest := word(args[0]), args[1:]
	switch {
	case command == "heat":
		return parseHeat(rest)
	case command == "fail":
		return parseFail(rest)
	case wantsHelp(args), wantsHelp(rest):
		return printing(usage), nil
	case command == "params" && len(rest) == 0:
		return job{run: listParams}, nil
	case command == "params", command == "doctor":
		return job{}, mistake("%s has too many arguments: %q", command, rest)
	}
	return job{}, mistake("there is no command %q; use fail, heat, params or doctor", args[0])
}

func printing(text string) job {
	return job{run: func(_ context.Context, world *comm.Comm) error {
		say(world, "%s", strings.TrimSuffix(text, "\n"))
		return nil
	}}
}

// say prints a line on rank 0.
func say(c *comm.Comm, format string, args ...any) {
	if c.Rank() == 0 {
		fmt.Printf(format+"\n", args...)
	}
}

func table(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = io.WriteString(columns, strings.Join(row, "\t")+"\n")
	}
	_ = columns.Flush()
	return strings.TrimSuffix(text.String(), "\n")
}

func listParams(_ context.Context, world *comm.Comm) error {
	rows := [][]string{{"NAME", "TYPE", "DEFAULT", "VALUE", "SOURCE", "HELP"}}
	for _, p := range mpi.Params() {
		rows = append(rows, []string{p.Name, p.Type, p.Default, p.Value, p.Source, p.Help})
	}
	say(world, "%s\n\nSet one with MPIGUARD_<NAME>=value, or mpi.WithParam.", table(rows))
	return nil
}
