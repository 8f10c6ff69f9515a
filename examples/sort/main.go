// Command sort orders the lines of a text file by their bytes: sort INPUT OUTPUT. Each rank
// reads a share, samples decide which range of lines each rank gets, and the ranks write in turn.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
	"github.com/mpiguard/mpiguard/mpi"
)

func main() {
	mpi.Run(func(_ context.Context, world *comm.Comm) error {
		if len(os.Args) != 3 {
			return world.Agree(errors.New("usage: sort INPUT OUTPUT"))
		}
		return sortFile(world, os.Args[1], os.Args[2])
	})
}

func sortFile(c *comm.Comm, input, output string) error {
	lines, err := readShare(c, input)
	if err != nil {
		return err
	}
	lines, err = redistribute(c, lines)
	if err != nil {
		return err
	}
	f, err := file.Open(c, output, file.WriteOnly|file.Create|file.Trunc)
	if err != nil {
		return err
	}
	_, err = file.WriteOrdered(f, joinLines(lines))
	return errors.Join(err, f.Close())
}

// readShare returns the lines that start in this rank's share of the bytes.
func readShare(c *comm.Comm, path string) (lines []string, err error) {
	f, err := file.Open(c, path, file.ReadOnly)
	if err != nil {
		return nil, err
	}
	size, err := f.Size()
	start, end := size*int64(c.Rank())/int64(c.Size()), size*int64(c.Rank()+1)/int64(c.Size())
	// Reading starts one byte early, so that the first line read is always the end of another rank's, and can be dropped.
	at := max(start-1, 0)
	text := bufio.NewReader(io.NewSectionReader(f.ReaderAt(), at, size-at))
	for at < end && err == nil {
		var line string
		line, err = text.ReadString('\n')
		if at >= start {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
		at += int64(len(line))
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return lines, cmp.Or(c.Agree(err), f.Close())
}

const samplesPerRank = 32

// redistribute returns this rank's part of all the lines, in order.
func redistribute(c *comm.Comm, lines []string) ([]string, error) {
	slices.Sort(lines)
	var mine []string
	for i := 0; i < len(lines); i += len(lines)/samplesPerRank + 1 {
		mine = append(mine, lines[i])
	}
	all, err := comm.AllgatherValue(c, mine)
	if err != nil {
		return nil, err
	}
	samples := slices.Sorted(slices.Values(slices.Concat(all...)))
	parts := make([][]byte, c.Size())
	for rank := range parts {
		count := len(lines)
		if rank < c.Size()-1 && count > 0 {
			count, _ = slices.BinarySearch(lines, samples[len(samples)*(rank+1)/c.Size()])
		}
		parts[rank], lines = joinLines(lines[:count]), lines[count:]
	}
	parts, err = comm.AlltoallAlloc(c, parts)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(slices.Concat(parts...))) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	slices.Sort(lines)
	return lines, nil
}

func joinLines(lines []string) (text []byte) {
	for _, line := range lines {
		text = append(append(text, line...), '\n')
	}
	return text
}
