// Command mpiguard runs a job and starts it again after a death or a hang, and explains
// what became of one from the files of its flight recorder. It needs no MPI library.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
)

const usage = `Usage:
  mpiguard checkpoint ls|verify FILE        list the items of a checkpoint or of a series' folder; check every byte
  mpiguard checkpoint export FILE ITEM OUT  write an item as OUT.npy for NumPy, or as OUT.vti for VTK
  mpiguard run [-restarts N] [-grace D] -- COMMAND...
                                            run a launcher or a script, and again after a death or a hang (N is 3);
                                            after INT or TERM, the ranks have the time D to save and stop (D is 30s);
                                            most hangs end a job only if MPIGUARD_HANG_TIMEOUT is set
  mpiguard report [-json] [-job NAME] DIR   how far the job with that report_dir has come, or how it has ended
  mpiguard profile [-json] [-pprof OUT] [-job NAME] DIR
                                            where its time went, and which rank holds the others up; OUT is for go tool pprof
  mpiguard trace [-job NAME] DIR            its last calls as Chrome trace JSON, for Perfetto
  mpiguard version                          which mpiguard this is
If several jobs have used DIR, the latest counts, unless -job names another. With -json, the same facts come as JSON, for scripts.
`

const usageStatus = 2

type usageError struct{ error }

func mistake(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	status, err := dispatch(os.Args[1:])
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
	case errors.Is(err, errVersion):
		fmt.Println(version())
	case errors.As(err, new(usageError)):
		say("%v", err)
		fmt.Fprint(os.Stderr, usage)
		status = usageStatus
	case err != nil:
		say("%v", err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "mpiguard:", report.OneLine(fmt.Sprintf(format, args...)))
}

func dispatch(args []string) (status int, err error) {
	if len(args) == 0 {
		return 0, mistake("name a command")
	}
	command := commandOf(args[0])
	switch command {
	case "checkpoint":
		return checkpoint(args[1:])
	case "run":
		return run(args[1:])
	case "report", "profile", "trace":
		return 0, read(command, args[1:])
	case "version", "v":
		return 0, cmp.Or(parse(newFlags(), args[1:]), errVersion)
	case "help", "h", "?":
		return 0, flag.ErrHelp
	}
	return 0, mistake("there is no command %q", args[0])
}

// commandOf takes a word in any case, and with dashes in front, as in --version.
func commandOf(word string) string {
	return strings.TrimLeft(strings.ToLower(strings.TrimSpace(word)), "-")
}

// errVersion asks for the version, as flag.ErrHelp does for the usage.
var errVersion = errors.New("the version is asked for")

// version is the module's, which Go derives from the commit in a checkout.
func version() string {
	module := "(devel)"
	info, known := debug.ReadBuildInfo()
	if known && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("mpiguard %s %s %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newFlags() *flag.FlagSet {
	flags := flag.NewFlagSet("mpiguard", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Bool("version", false, "")
	return flags
}

func parse(flags *flag.FlagSet, args []string) error {
	err := flags.Parse(args)
	switch {
	case err == nil && flags.Lookup("version").Value.String() == "true":
		return errVersion
	case err == nil, errors.Is(err, flag.ErrHelp):
		return err
	}
	return usageError{err}
}

// parseAround lets flags stand between and after the operands, which it returns. After --, all words are operands.
func parseAround(flags *flag.FlagSet, args []string) (operands []string, err error) {
	for len(args) > 0 {
		if err := parse(flags, args); err != nil {
			return nil, err
		}
		rest := flags.Args()
		taken := len(args) - len(rest)
		if len(rest) == 0 || taken > 0 && args[taken-1] == "--" {
			return append(operands, rest...), nil
		}
		operands, args = append(operands, rest[0]), rest[1:]
	}
	return operands, nil
}
