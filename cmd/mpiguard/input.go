package main

import (
	"io"
	"os"
	"sync"
	"sync/atomic"
)

// input gives every attempt all of standard input. A file is read again. Of a
// pipe or a terminal, a copy is kept of as much as a launcher has taken.
type input struct {
	start int64
	copy  *os.File
	size  atomic.Int64
	// reading guards standard input, and ended.
	reading sync.Mutex
	ended   bool
}

func openInput() (*input, error) {
	start, err := os.Stdin.Seek(0, io.SeekCurrent)
	if err == nil {
		return &input{start: start}, nil
	}
	file, err := os.CreateTemp("", "mpiguard-input-")
	if err != nil {
		return nil, err
	}
	return &input{copy: file}, os.Remove(file.Name())
}

func (in *input) fromTheStart() (stdin *os.File, release func(), err error) {
	if in.copy == nil {
		_, err = os.Stdin.Seek(in.start, io.SeekStart)
		return os.Stdin, func() {}, err
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	go func() {
		_, _ = io.Copy(feed, &replay{input: in}) // It fails once the attempt is over.
		_ = feed.Close()
	}()
	return stdin, func() { _ = stdin.Close() }, nil
}

// replay is one attempt's place in the input.
type replay struct {
	*input
	at int64
}

func (r *replay) Read(p []byte) (int, error) {
	if r.at == r.size.Load() {
		r.fetch(p)
	}
	if r.at == r.size.Load() {
		return 0, io.EOF
	}
	n, err := r.copy.ReadAt(p[:min(int64(len(p)), r.size.Load()-r.at)], r.at)
	r.at += int64(n)
	return n, err
}

// fetch adds to the copy, unless an earlier attempt's reader has just done so.
func (r *replay) fetch(room []byte) {
	r.reading.Lock()
	defer r.reading.Unlock()
	if r.ended || r.at < r.size.Load() {
		return
	}
	n, err := os.Stdin.Read(room)
	if _, err := r.copy.Write(room[:n]); err != nil {
		say("standard input cannot be kept for a restart: %v", err)
		os.Exit(1) // The job must not take a part of its input for all of it.
	}
	r.ended = err != nil
	r.size.Add(int64(n))
}
