package main

import (
	"context"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/comm/ulfm"
)

func killedPath() string { return os.Getenv(scratchVariable) + "/killed" }

// die leaves the time for sinceDeath.
func die() {
	time.Sleep(100 * time.Millisecond)
	must(os.WriteFile(killedPath(), get(time.Now().MarshalText()), 0o666))
	must(unix.Kill(os.Getpid(), unix.SIGKILL))
}

func sinceDeath() float64 {
	var died time.Time
	must(died.UnmarshalText(get(os.ReadFile(killedPath()))))
	return time.Since(died).Seconds()
}

// measureRecovery times from a kill to the next collective, on three ranks and the spares.
func measureRecovery(world *comm.Comm) {
	spares := world.Size() - 3
	must(ulfm.Config{Spares: spares}.Run(context.Background(), world, func(_ context.Context, c *comm.Comm) error {
		if world.Rank() == 1 {
			die()
		}
		if err := c.Barrier(); err != nil {
			return err
		}
		emit(c, sinceDeath(), "recovery with %d spares", spares)
		return nil
	}))
}

// measureRestart does the same under mpiguard run.
func measureRestart(world *comm.Comm) {
	if world.Rank() == 1 && strings.HasSuffix(os.Getenv("MPIGUARD_RUN"), ".1") {
		die()
	}
	must(world.Barrier())
	emit(world, sinceDeath(), "restart")
}
