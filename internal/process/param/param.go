// Package param is the registry of settings.
package param

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// Prefix starts the environment variable of every setting.
const Prefix = "MPIGUARD_"

// Where a value came from.
const (
	FromDefault     = "default"
	FromEnvironment = "environment"
	FromOption      = "option"
)

// Settings holds every setting, parsed.
type Settings struct {
	Errhandler string
	// Peers is false for off. PeerList is nil unless the setting is a list.
	Peers    bool
	PeerList peerlist.List
	// Strict includes Check.
	Check, Strict bool
	Seed          int64
	Recorder      bool
	HangReport    time.Duration
	HangTimeout   time.Duration
	ReportDir     string
	FatalSignals  []syscall.Signal
	PollInterval  time.Duration
	ValueLimit    int
	Debug         bool
	// Inject is for package inject to read.
	Inject string

	Values []Value
}

// AllAreOurs tells whether the settings say that every rank of the job is an mpiguard program.
func (s *Settings) AllAreOurs() bool { return s.Peers && s.PeerList == nil }

// Value is one setting, as it is shown to users.
type Value struct {
	Name, Type, Default, Help string
	Value, Source             string
}

// scope says what the first peer's value means for the other ranks.
type scope int

const (
	local     scope = iota // nothing
	inherited              // it stands in for the default
	agreed                 // it wins
)

type entry struct {
	name, kind, fallback, help string
	scope                      scope
	// parse stores text in s, and returns its plain spelling.
	parse func(s *Settings, text string) (string, error)
}

var registry = []entry{
	{"errhandler", "handler", "fatal", "Handler that communicators and windows start with: fatal, return or throw", inherited,
		func(s *Settings, text string) (string, error) { return parseHandler(&s.Errhandler, text) }},
	{"check", "switch", "off", "Compare every collective, message type and pending buffer before it is used; strict also finds what works only by luck", agreed, parseCheck},
	{"seed", "integer", "0", "With check=strict, decides which sender a receive from any source takes", agreed,
		func(s *Settings, text string) (string, error) { return parseInteger(&s.Seed, text) }},
	{"hang_report", "duration", "60s", "Print who waits for whom when no rank has made progress for this long", agreed,
		func(s *Settings, text string) (string, error) { return parseLimit(&s.HangReport, text) }},
	{"hang_timeout", "duration", "off", "Report and abort with status 3 when no rank has made progress for this long", agreed,
		func(s *Settings, text string) (string, error) { return parseLimit(&s.HangTimeout, text) }},
	{"report_dir", "path", "", "Folder in which every report is also written as JSON", inherited,
		func(s *Settings, text string) (string, error) { return parseText(&s.ReportDir, text) }},
	{"recorder", "switch", "on", "With report_dir, keep each rank's last calls and its totals there", inherited,
		func(s *Settings, text string) (string, error) { return parseSwitch(&s.Recorder, text) }},
	{"fatal_signals", "signals", "ABRT,BUS,FPE,SEGV", "Signals that get a crash report, or none", inherited,
		func(s *Settings, text string) (string, error) { return parseSignals(&s.FatalSignals, text) }},
	{"poll_interval", "duration", "40ms", "How often an idle rank looks for events from other ranks", agreed,
		func(s *Settings, text string) (string, error) { return parseInterval(&s.PollInterval, text) }},
	{"value_limit", "size", "1GiB", "Largest encoded Go value that a rank accepts", inherited,
		func(s *Settings, text string) (string, error) { return parseSize(&s.ValueLimit, text) }},
	{"inject", "faults", "off", "Make a call fail, hang, panic or kill its rank, as in rank=1 call=Allreduce nth=3 do=kill", agreed,
		func(s *Settings, text string) (string, error) { return parseText(&s.Inject, text) }},
	{"peers", "ranks", "on", "The world ranks that are mpiguard programs, as in 0-63,128, or on for all, or off; must be equal on all of them", local, parsePeers},
	{"debug", "switch", "off", "Trace events and the poller through log/slog", inherited,
		func(s *Settings, text string) (string, error) { return parseSwitch(&s.Debug, text) }},
}

// These variables are no settings. By them, mpiguard run tells a job which attempt it is, and in which folder to listen.
const (
	RunVariable    = Prefix + "RUN"
	RunDirVariable = Prefix + "RUN_DIR"
)

// Option is a setting given in code.
type Option struct{ Name, Value string }

// Load resolves every setting: an option over the environment over the default.
// It also returns the variables that have our prefix but name no setting.
func Load(options []Option) (s *Settings, unknown []string, err error) {
	s = &Settings{}
	for _, e := range registry {
		s.Values = append(s.Values, Value{e.name, e.kind, e.fallback, e.help, e.fallback, FromDefault})
	}
	for _, variable := range os.Environ() {
		key, text, _ := strings.Cut(variable, "=")
		name, ours := strings.CutPrefix(strings.ToUpper(key), Prefix)
		i := find(name)
		switch {
		case !ours, key == RunVariable, key == RunDirVariable:
		case i < 0:
			unknown = append(unknown, key)
		// An empty variable is an unset one, unless empty is a value.
		case strings.TrimSpace(text) != "" || registry[i].kind == "signals":
			s.Values[i].Value, s.Values[i].Source = text, FromEnvironment
		}
	}
	for _, option := range options {
		i := find(option.Name)
		if i < 0 {
			return nil, nil, fmt.Errorf("there is no setting %q; the settings are %s", option.Name, Names())
		}
		s.Values[i].Value, s.Values[i].Source = option.Value, FromOption
	}
	return s, unknown, s.parse()
}

// Merge takes over the values of the first peer that other ranks follow.
func (s *Settings) Merge(first []Value, itsRank int) error {
	for _, theirs := range first {
		i := find(theirs.Name)
		if i < 0 || theirs.Value == s.Values[i].Value {
			continue
		}
		scope := registry[i].scope
		if scope == agreed || scope == inherited && s.Values[i].Source == FromDefault {
			s.Values[i].Value, s.Values[i].Source = theirs.Value, fmt.Sprint("rank ", itsRank)
		}
	}
	return s.parse()
}

func (s *Settings) parse() error {
	for i, e := range registry {
		v := &s.Values[i]
		plain, err := e.parse(s, strings.TrimSpace(v.Value))
		if err != nil {
			return fmt.Errorf("setting %s (%s%s) is %q, from the %s: %w",
				e.name, Prefix, strings.ToUpper(e.name), v.Value, v.Source, err)
		}
		v.Value = plain
	}
	return nil
}

// Names lists the settings.
func Names() string {
	var names []string
	for _, e := range registry {
		names = append(names, e.name)
	}
	return strings.Join(names, ", ")
}

func find(name string) int {
	name = strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToUpper(strings.TrimSpace(name)))
	name = strings.ToLower(strings.TrimPrefix(name, Prefix))
	return slices.IndexFunc(registry, func(e entry) bool { return e.name == name })
}
