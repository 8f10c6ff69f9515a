package main

import (
	"io"
	"os"
	"sync"
)

// inputLimit is how much of a pipe or a terminal is kept for a restart.
const inputLimit = 64 << 20

// input gives every attempt all of standard input. A file is read again. Of a pipe
// or a terminal, as much as the attempts have taken is kept in memory, up to a limit.
type input struct {
	isFile bool
	start  int64
	limit  int
	// reading guards standard input, and is held while that is silent.
	reading sync.Mutex

	// mu guards the rest. The bytes that are kept follow those that have been dropped.
	mu      sync.Mutex
	kept    []byte
	dropped int
	ended   bool
}

func openInput(limit int) *input {
	start, err := os.Stdin.Seek(0, io.SeekCurrent)
	return &input{isFile: err == nil, start: start, limit: limit}
}

// isWhole tells whether another attempt could have all the input.
func (in *input) isWhole() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.dropped == 0
}

// fromTheStart returns the standard input for a new attempt. Call release once that is over.
func (in *input) fromTheStart() (stdin *os.File, release func(), err error) {
	if in.isFile {
		_, err = os.Stdin.Seek(in.start, io.SeekStart)
		return os.Stdin, func() {}, err
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	r := &replay{input: in}
	go func() {
		_, _ = io.Copy(feed, r) // It fails once the attempt is over.
		_ = feed.Close()
	}()
	return stdin, func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		r.over = true
		_ = stdin.Close()
	}, nil
}

// replay is one attempt's place in the input.
type replay struct {
	*input
	at   int
	over bool
}

func (r *replay) Read(p []byte) (int, error) {
	n, err := r.readKept(p)
	if n > 0 || err != nil {
		return n, err
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	// An earlier attempt's reader may have added some meanwhile.
	n, err = r.readKept(p)
	if n > 0 || err != nil {
		return n, err
	}
	n, err = os.Stdin.Read(p)
	r.mu.Lock()
	defer r.mu.Unlock()
	if n > 0 && !r.over && len(r.kept)+n > r.limit {
		r.dropped, r.kept, r.limit = r.dropped+len(r.kept), nil, 0
	}
	r.kept, r.ended = append(r.kept, p[:n]...), err != nil
	return 0, nil // The next call finds them.
}

func (r *replay) readKept(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.over || r.ended && r.at == r.dropped+len(r.kept) {
		return 0, io.EOF
	}
	n := copy(p, r.kept[r.at-r.dropped:])
	r.at += n
	return n, nil
}
