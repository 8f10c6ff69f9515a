package mpi

import (
	"errors"
	"log/slog"
	"os"
	"slices"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/errhandler"
	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/process/param"
	"github.com/mpiguard/mpiguard/internal/process/whoami"
	"github.com/mpiguard/mpiguard/win"
)

// Option is an argument of [Init] and [Run].
type Option struct {
	setting *param.Option
	// handler points to the argument of WithErrhandler, which may be nil.
	handler **errhandler.Handler
}

// WithErrhandler replaces Fatal as the handler of the world, of Self, of new
// windows, and of errors that have no object. A user's handler replaces it only
// for the kind of object that it was made for. Local; no MPI call.
func WithErrhandler(h *errhandler.Handler) Option {
	for name, predefined := range predefinedHandlers {
		if h == predefined {
			return WithParam("errhandler", name)
		}
	}
	return Option{handler: &h}
}

// WithParam gives a setting, which wins over the variable MPIGUARD_<NAME>. [Params]
// lists them. Local; no MPI call.
func WithParam(name, value string) Option {
	return Option{setting: &param.Option{Name: name, Value: value}}
}

// Param is a setting.
type Param struct {
	Name, Type, Default, Help string
	// Value came from Source: "default", "environment", "option" or "rank 0", which is the lowest of the peers.
	Value, Source string
}

// Params lists the settings: those in force after [Init], and before it those
// of the environment. Local; no MPI call.
func Params() []Param {
	settings := process.settings.Load()
	if settings == nil {
		settings, _, _ = param.Load(nil)
	}
	params := make([]Param, len(settings.Values))
	for i, value := range settings.Values {
		params[i] = Param(value)
	}
	return params
}

var predefinedHandlers = map[string]*errhandler.Handler{"fatal": errhandler.Fatal, "return": errhandler.Return, "throw": errhandler.Throw}

// The variable also covers calls that are made before Init.
func init() {
	if settings, _, err := param.Load(nil); err == nil {
		_ = (&choices{Settings: settings}).setDefaultHandlers()
	}
}

// choices is the options, resolved.
type choices struct {
	*param.Settings
	handlers []*errhandler.Handler
	unknown  []string
}

func choose(opts []Option) (*choices, error) {
	c := &choices{}
	var settings []param.Option
	for _, option := range opts {
		if option.setting != nil {
			settings = append(settings, *option.setting)
		}
		if option.handler != nil {
			c.handlers = append(c.handlers, *option.handler)
		}
	}
	var err error
	if c.Settings, c.unknown, err = param.Load(settings); err != nil {
		return nil, &errhandler.Error{Class: errhandler.ErrArg, Err: err}
	}
	return c, c.setDefaultHandlers()
}

func (c *choices) setDefaultHandlers() error {
	for _, h := range slices.Insert(slices.Clone(c.handlers), 0, predefinedHandlers[c.Errhandler]) {
		forComms, forWins := core.FamilyOf[*comm.Comm]().SetDefault(h), core.FamilyOf[*win.Win]().SetDefault(h)
		if forComms != nil && forWins != nil {
			return core.Refuse(errhandler.ErrArg, "WithErrhandler: %w", errors.Unwrap(forComms))
		}
	}
	return nil
}

// handlerChosen tells whether the user asked for a handler.
func (c *choices) handlerChosen() bool {
	return len(c.handlers) > 0 || slices.ContainsFunc(c.Values, func(v param.Value) bool {
		return v.Name == "errhandler" && v.Source != param.FromDefault
	})
}

func (j *job) logger() *slog.Logger {
	switch {
	case !j.Debug:
		return slog.New(slog.DiscardHandler)
	case slog.Default().Enabled(j.ctx, slog.LevelDebug):
		return slog.With("rank", whoami.Rank())
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("rank", whoami.Rank())
}
