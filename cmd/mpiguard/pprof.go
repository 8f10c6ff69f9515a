package main

import (
	"errors"
	"os"
	"time"

	"github.com/google/pprof/profile"

	"github.com/mpiguard/mpiguard/internal/diagnosis/flight"
)

// pprofBuilder makes a sample of each row of each rank. Its innermost frame is the call.
type pprofBuilder struct {
	*profile.Profile
	locations map[flight.Frame]*profile.Location
	functions map[flight.Frame]*profile.Function
	// labels has a sample for each rank, whose labels all the rank's samples share.
	labels map[int]*profile.Sample
}

func writePprof(path string, job flight.Job, seconds float64) error {
	const nanoseconds = "nanoseconds"
	b := pprofBuilder{locations: map[flight.Frame]*profile.Location{}, functions: map[flight.Frame]*profile.Function{}, labels: map[int]*profile.Sample{}}
	b.Profile = &profile.Profile{
		SampleType: []*profile.ValueType{
			{Type: "calls", Unit: "count"}, {Type: "bytes", Unit: "bytes"}, {Type: "listening", Unit: nanoseconds}, {Type: "outside", Unit: nanoseconds}, {Type: "mpi", Unit: nanoseconds},
		},
		DefaultSampleType: "mpi", DurationNanos: int64(seconds * float64(time.Second)), Comments: []string{"mpiguard job " + job.Name},
		// The flags keep pprof from looking for the program.
		Mapping: []*profile.Mapping{{ID: 1, HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true}},
	}
	job.EachSample(b.add)
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(b.Write(file), file.Close())
}

func (b pprofBuilder) add(s *flight.Sample) {
	if b.labels[s.Rank] == nil {
		// Only a number can be chosen by a range, and a 0 is dropped unless it has a unit.
		b.labels[s.Rank] = &profile.Sample{
			Label: map[string][]string{"host": {s.Host}}, NumLabel: map[string][]int64{"rank": {int64(s.Rank)}}, NumUnit: map[string][]string{"rank": {"rank"}},
		}
	}
	sample := *b.labels[s.Rank]
	sample.Value = []int64{s.Row.Count, s.Row.Bytes, s.Row.Listening, s.Row.Before, s.Row.Time}
	sample.Location = append(make([]*profile.Location, 0, 1+len(s.Stack)), b.location(flight.Frame{Function: s.Name()}))
	for _, frame := range s.Stack {
		sample.Location = append(sample.Location, b.location(frame))
	}
	b.Sample = append(b.Sample, &sample)
}

func (b pprofBuilder) location(frame flight.Frame) *profile.Location {
	if b.locations[frame] != nil {
		return b.locations[frame]
	}
	whole := flight.Frame{Function: frame.Function, File: frame.File}
	if b.functions[whole] == nil {
		b.functions[whole] = &profile.Function{ID: uint64(len(b.Function) + 1), Name: frame.Function, Filename: frame.File}
		b.Function = append(b.Function, b.functions[whole])
	}
	location := &profile.Location{ID: uint64(len(b.Location) + 1), Mapping: b.Mapping[0], Line: []profile.Line{{Function: b.functions[whole], Line: int64(frame.Line)}}}
	b.locations[frame], b.Location = location, append(b.Location, location)
	return location
}
