// Command sweep finds the growth rates at which the logistic map is chaotic. Each rate is
// a task, and with -journal a job that was cut short goes on where it had stopped.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"time"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/mpi"
	"github.com/mpiguard/mpiguard/mpi/tasks"
)

type setting struct {
	Rate  float64
	Steps int
}

var errEscaped = errors.New("the population has left 0..1")

// exponent returns the Lyapunov exponent, which is positive for chaos.
func exponent(ctx context.Context, s setting) (float64, error) {
	x, sum := 0.3, 0.0
	for step := range s.Steps {
		x = s.Rate * x * (1 - x)
		if x < 0 || x > 1 {
			return 0, errEscaped
		}
		sum += math.Log(math.Abs(s.Rate * (1 - 2*x)))
		if step%4096 == 0 && ctx.Err() != nil {
			return 0, ctx.Err()
		}
	}
	return sum / float64(s.Steps), nil
}

func main() {
	points, steps := flag.Int("points", 12, "growth rates to try, from 3 on in steps of 0.1"), flag.Int("steps", 1e6, "iterations for each")
	journal := flag.String("journal", "", "keep the results in `FILE`, and skip those that are there")
	flag.Parse()
	var settings []setting
	for i := range *points {
		settings = append(settings, setting{float64(30+i) / 10, *steps})
	}
	mpi.Run(func(ctx context.Context, world *comm.Comm) error {
		results, err := tasks.Map(ctx, world, settings, exponent, tasks.WithJournal(*journal), tasks.WithTimeout(time.Minute))
		for i, r := range results {
			if r.Err != nil {
				fmt.Printf("rate %.1f: %v\n", settings[i].Rate, r.Err)
			} else {
				fmt.Printf("rate %.1f: exponent %+.3f\n", settings[i].Rate, r.Value)
			}
		}
		return err
	})
}
