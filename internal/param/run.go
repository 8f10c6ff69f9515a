package param

import (
	"fmt"
	"regexp"
	"strconv"
)

// RunVariable is no setting. By it, mpiguard run tells a job which attempt it is, and finds its records.
const RunVariable = Prefix + "RUN"

// Run is the variable's value, which is empty for a job that was started otherwise.
type Run string

// NewRun takes an id of capital letters and digits.
func NewRun(id string, attempt int) Run { return Run(fmt.Sprint(id, ".", attempt)) }

var runPattern = regexp.MustCompile(`^[A-Z0-9]{1,32}\.([1-9][0-9]{0,8})$`)

// Attempt counts from 1.
func (r Run) Attempt() int {
	attempt, _ := strconv.Atoi(runPattern.ReplaceAllString(string(r), "$1"))
	return max(attempt, 1)
}

// Suffix ends the job's name in the flight recorder.
func (r Run) Suffix() string {
	if !runPattern.MatchString(string(r)) {
		return ""
	}
	return "." + string(r)
}
