package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/call"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Every stands for all ranks, or all attempts.
const Every = -1

// These are what a fault can do other than fail with a class.
const (
	Kill  = "kill"
	Hang  = "hang"
	Panic = "panic"
)

// Init and Finalize are named like calls, but belong to no object.
var (
	Init     = &call.Op{Name: "Init"}
	Finalize = &call.Op{Name: "Finalize"}
)

// Fault is one entry of the setting.
type Fault struct {
	// Text is as the user gave it.
	Text string
	// The fault fires in the Nth matching call of the world rank Rank, in that Attempt of mpiguard run. Rank and Attempt may be Every.
	Rank, Attempt, Nth int
	// Do is an action, or else empty for a failure with Class.
	Do    string
	Class errhandler.Class

	// ops is nil for any call that communicates. If kind is set, only that kind of object counts.
	ops  []*call.Op
	kind *native.Kind
	// calls counts those that have matched so far.
	calls int
	fired bool
}

const (
	longestSetting = 16 << 10
	example        = `as in "rank=1 call=Allreduce nth=3 do=kill"`
)

var equals = regexp.MustCompile(`\s*[=:]\s*["']?`)

// Parse reads the setting inject, which lists faults as key=value pairs. It accepts the spellings that people are likely to type.
func Parse(setting string) (faults []*Fault, err error) {
	if len(setting) > longestSetting {
		return nil, fmt.Errorf("it has more than %d bytes", longestSetting)
	}
	for _, text := range strings.FieldsFunc(setting, func(r rune) bool { return r == ';' || r == '\n' }) {
		pairs := strings.FieldsFunc(equals.ReplaceAllString(text, "="), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`,"'`, r) })
		if len(pairs) == 0 {
			continue
		}
		f := &Fault{Text: strings.Join(pairs, " "), Rank: Every, Attempt: 1, Nth: 1}
		if err := f.setAll(pairs); err != nil {
			return nil, fmt.Errorf("in %q: %w", f.Text, err)
		}
		faults = append(faults, f)
	}
	return faults, nil
}

func (f *Fault) setAll(pairs []string) error {
	given := map[string]bool{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		key = normalize(key)
		switch {
		case value == "":
			return fmt.Errorf("%q has no value; write key=value, %s", pair, example)
		case given[key]:
			return fmt.Errorf("%s is given twice; put ; between two faults", key)
		}
		if err := f.set(key, value); err != nil {
			return err
		}
		given[key] = true
	}
	if !given["do"] {
		return errors.New("do is missing, " + example)
	}
	return nil
}

func (f *Fault) set(key, value string) (err error) {
	every := slices.Contains([]string{"all", "any", "every", "*"}, normalize(value))
	number := func(least int) (int, error) {
		if every && key != "nth" {
			return Every, nil
		}
		n, err := strconv.Atoi(value)
		if err != nil || n < least {
			return 0, fmt.Errorf("%s is %q; use a whole number from %d on", key, value, least)
		}
		return n, nil
	}
	switch key {
	case "rank":
		f.Rank, err = number(0)
	case "nth":
		f.Nth, err = number(1)
	case "attempt":
		f.Attempt, err = number(1)
	case "do":
		err = f.setAction(value)
	case "call":
		if !every {
			err = f.setCall(value)
		}
	default:
		err = fmt.Errorf("there is no key %q; the keys are rank, call, nth, do and attempt", key)
	}
	return err
}

// normalize drops what differs between Go's, C's and Fortran's spellings of a name.
func normalize(name string) string {
	name = strings.NewReplacer("_", "", "-", "", ".", "", "()", "").Replace(strings.ToLower(name))
	return strings.TrimPrefix(strings.TrimPrefix(name, "mpix"), "mpi")
}

func (f *Fault) setAction(value string) error {
	action := normalize(strings.TrimPrefix(strings.ToLower(value), "errhandler."))
	if action == Kill || action == Hang || action == Panic {
		f.Do = action
		return nil
	}
	f.Class = cmp.Or(classNamed(action), classNamed(strings.TrimPrefix(action, "err")))
	if f.Class == 0 {
		return fmt.Errorf("do is %q; use kill, hang, panic, or a class such as ErrIO", value)
	}
	return nil
}

// ownClasses are the classes for which MPI has no name.
var ownClasses = map[string]errhandler.Class{"freed": errhandler.ErrFreed, "notrunning": errhandler.ErrNotRunning, "busy": errhandler.ErrBusy}

// classNamed takes a normalized name without "err" in front, and returns 0 if no class has it.
func classNamed(name string) errhandler.Class {
	for class := errhandler.ErrBuffer; native.ClassName(class) != ""; class++ {
		if normalize(native.ClassName(class)) == name {
			return class
		}
	}
	return ownClasses[name]
}

var objectKinds = map[string]native.Kind{"comm": native.KindComm, "win": native.KindWin, "file": native.KindFile}

// setCall takes a call's name with or without its package. The package matters only where several have a call of that name.
func (f *Fault) setCall(value string) error {
	name := normalize(value)
	f.ops = opsNamed(name)
	if f.ops != nil {
		return nil
	}
	for _, prefix := range append(slices.Collect(maps.Keys(objectKinds)), "grid", "field", "plan", "ulfm", "request", "batch") {
		rest, has := strings.CutPrefix(name, prefix)
		if has && opsNamed(rest) != nil {
			f.ops = opsNamed(rest)
			if kind, isObject := objectKinds[prefix]; isObject && len(f.ops) > 1 {
				f.kind = &kind
			}
			return nil
		}
	}
	return fmt.Errorf("this program has no call %q; use a name such as Allreduce, WriteAt, checkpoint.Save or Finalize, or any", value)
}

// opsNamed returns the calls that have this whole name, or else those that have it behind their package's, as checkpoint.Save has "save".
func opsNamed(name string) (ops []*call.Op) {
	var inPackages []*call.Op
	for _, op := range append(call.Defined(), Init, Finalize) {
		if op.Unlisted { // It is only a name in the profile.
			continue
		}
		_, short, _ := strings.Cut(op.Name, ".")
		if normalize(op.Name) == name {
			ops = append(ops, op)
		} else if short != "" && normalize(short) == name {
			inPackages = append(inPackages, op)
		}
	}
	if ops == nil {
		return inPackages
	}
	return ops
}
