//go:build full

package tests

import (
	"context"
	"testing"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file/checkpoint"
	"github.com/mpiguard/mpiguard/tests/internal/harness"
)

const hostileName = "a\"'<&>\x1b[2J\n\xff\u202e<AppendedData>_"

// molecule has padding in the middle, at the end, and in each element of an array.
type molecule struct {
	Bound bool
	Wave  complex128
	Größe int16
	_     [3]byte
	Atoms [3]struct {
		Place [2][2]float32
		Kind  uint8
	}
	Inner struct {
		Phase complex64
		Deep  struct{ N int }
	}
	last int8
}

func moleculeOf(i int) (m molecule) {
	m.Bound, m.Wave, m.Größe, m.last = i%2 == 1, complex(float64(i), -1), int16(-i), int8(i)
	m.Inner.Phase, m.Inner.Deep.N = complex(2, float32(i)), i<<40
	for j := range m.Atoms {
		m.Atoms[j].Place[1][0], m.Atoms[j].Kind = float32(10*i+j), uint8(200+j)
	}
	return m
}

// numbered is a Block whose elements follow from their places in the whole array.
func numbered[T any](c *comm.Comm, name string, value func(int) T, shape ...int) checkpoint.Item {
	b := harness.Slab(c, len(shape)-1, shape...)
	places := harness.Indices(b)
	return checkpoint.Block(name, harness.Sequence(len(places), func(i int) T { return value(int(places[i])) }), b)
}

func lessThree[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64](i int) T {
	return T(i - 3)
}

var savesForExport = harness.DefineRun(func(_ context.Context, c *comm.Comm) error {
	one := moleculeOf(5)
	var unclear struct {
		Colours [2]struct{ R, G, B uint8 }
		Weight  float64
	}
	return checkpoint.Save(c, harness.Arg(0),
		numbered(c, "int8", lessThree[int8], 2, 3, 4), numbered(c, "uint8", lessThree[uint8], 2, 3, 4),
		numbered(c, "int16", lessThree[int16], 2, 3, 4), numbered(c, "uint16", lessThree[uint16], 2, 3, 4),
		numbered(c, "int32", lessThree[int32], 2, 3, 4), numbered(c, "uint32", lessThree[uint32], 2, 3, 4),
		numbered(c, "int64", lessThree[int64], 2, 3, 4), numbered(c, "uint64", lessThree[uint64], 2, 3, 4),
		numbered(c, "float32", lessThree[float32], 2, 3, 4), numbered(c, "float64", lessThree[float64], 2, 3, 4),
		numbered(c, "complex64", func(i int) complex64 { return complex(float32(i), 1) }, 2, 3, 4),
		numbered(c, "complex128", func(i int) complex128 { return complex(float64(i), 1) }, 2, 3, 4),
		numbered(c, "bool", func(i int) bool { return i%3 == 0 }, 2, 3, 4),
		numbered(c, "large", lessThree[float64], 500, 700), numbered(c, hostileName, lessThree[int32], 5),
		numbered(c, "four", lessThree[int8], 2, 1, 2, 3), numbered(c, "empty", lessThree[int8], 0, 3),
		numbered(c, "molecules", moleculeOf, 2, 3), checkpoint.Value("molecule", &one), checkpoint.Value("unclear", &unclear),
		numbered(c, "pairs", func(i int) [2]molecule { return [2]molecule{moleculeOf(2 * i), moleculeOf(2*i + 1)} }, 3),
		checkpoint.Array("vectors", shareOf(c, harness.Sequence(4, func(i int) [3]float64 { return [3]float64{float64(i), 0, -1} }))),
	)
})

// Marks: logic.
func TestCheckpointToolExportsForNumPyAndVTK(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := dir + "/state"
	harness.Launch(t, 3, savesForExport.With(path)).Succeeds()
	checkpointTool(t, "ls", path).Succeeds().Times(0, "[\x1b\u202e]").Says(`\n  "a\\"'<&>\\x1b\[2J\\n\\xff\\u202e<AppendedData>_" +int32 +5 `)
	checkpointTool(t, "export", path, hostileName, dir+"/hostile.npy").Succeeds()
	checkpointTool(t, "export", path, "unclear", dir+"/out.npy").Exits(1).Says("structs in the array Colours have 3 bytes each, or more")
	checkpointTool(t, "export", path, "four", dir+"/out.vti").Exits(1).Says("up to 3 dimensions")
	checkpointTool(t, "export", path, "empty", dir+"/out.vti").Exits(1).Says(`its shape is \[0 3\]`)
	checkpointTool(t, "export", versionOne, "grid", dir+"/out.vti").Exits(1).Says("holds a Block")
	harness.Execute(t, ".", nil, "/usr/bin/python3", "../testdata/exports.py", harness.ToolPath(t), path, dir)
}
