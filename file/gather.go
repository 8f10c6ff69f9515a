package file

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/mpiguard/mpiguard/internal/calls/core"
	"github.com/mpiguard/mpiguard/internal/calls/native"
)

// Small parts that follow each other in the file share its pages, over whose locks their writers would fight.
// So the first rank of each group writes them as one. What it does not write, their own ranks do, and so get their own errors.

const (
	// smallPart is the most bytes of a part that is worth a message.
	smallPart = 64 << 10
	// groupRanks bounds the work of the rank that writes.
	groupRanks = 16
	// A part travels behind its offset.
	offsetBytes = 8
	tagPart     = 1
)

// part is a rank's bytes, and their offset in the view that all ranks have.
type part struct {
	rank   int
	offset int64
	data   []byte
}

// writeGathered is this rank's share in a write of parts, of which the longest has so many bytes.
func (t *transfer) writeGathered(b *core.Base, longest int64) (err error) {
	first := b.Rank - b.Rank%groupRanks
	var written bool
	if b.Rank == first {
		written, err = t.writeForGroup(b, min(groupRanks, b.Size-first), longest)
	} else {
		written, err = t.sendToWriter(b, first)
	}
	switch {
	case err != nil:
		return err
	case !written:
		return t.runAlone(b)
	}
	t.done = t.buf.Size()
	return nil
}

// sendToWriter sends this rank's part to the rank that writes for its group, and learns whether that has written it.
func (t *transfer) sendToWriter(b *core.Base, writer int) (written bool, err error) {
	message := append(binary.NativeEndian.AppendUint64(nil, uint64(t.offset)), t.buf.Bytes()...)
	if err := native.Send(b.InternalComm(), native.BufferOf(message), writer, tagPart, native.Standard); err != nil {
		return false, err
	}
	answer := []bool{false}
	_, err = native.Recv(b.InternalComm(), native.BufferOf(answer), writer, tagPart)
	return answer[0], err
}

// writeForGroup collects the group's parts and writes those that adjoin. It answers every other rank even after a failure, since they wait for that.
func (t *transfer) writeForGroup(b *core.Base, ranks int, longest int64) (written bool, failure error) {
	parts, inbox := []part{{0, t.offset, t.buf.Bytes()}}, make([]byte, offsetBytes+longest)
	for i := 1; i < ranks; i++ {
		status, err := native.Recv(b.InternalComm(), native.BufferOf(inbox), b.Rank+i, tagPart)
		failure = cmp.Or(failure, err)
		if err == nil && status.Bytes > offsetBytes {
			parts = append(parts, part{i, int64(binary.NativeEndian.Uint64(inbox)), slices.Clone(inbox[offsetBytes:status.Bytes])})
		}
	}
	answers := make([]bool, ranks)
	for _, run := range runsOf(parts) {
		if len(run) > 1 && t.writeRun(b, run) == nil {
			for _, p := range run {
				answers[p.rank] = true
			}
		}
	}
	for i := 1; i < ranks; i++ {
		failure = cmp.Or(failure, native.Send(b.InternalComm(), native.BufferOf(answers[i:i+1]), b.Rank+i, tagPart, native.Standard))
	}
	return answers[0], failure
}

// runsOf joins the parts that leave no gap between them, and drops the empty ones.
func runsOf(parts []part) (runs [][]part) {
	parts = slices.DeleteFunc(parts, func(p part) bool { return len(p.data) == 0 })
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.offset, b.offset) })
	for i, p := range parts {
		if i == 0 || p.offset != parts[i-1].offset+int64(len(parts[i-1].data)) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], p)
	}
	return runs
}

func (t *transfer) writeRun(b *core.Base, run []part) error {
	var data []byte
	for _, p := range run {
		data = append(data, p.data...)
	}
	whole := transfer{File: t.File, buf: native.BufferOf(data), offset: run[0].offset, writes: true}
	return whole.runAlone(b)
}
