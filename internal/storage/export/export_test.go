package export

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/storage/checkpointfile"
)

func FuzzExport(f *testing.F) {
	seeds, _ := filepath.Glob("../../../tests/testdata/*.checkpoint")
	for _, seed := range seeds {
		good, err := os.ReadFile(seed)
		require.NoError(f, err)
		f.Add(good)
	}
	path := f.TempDir() + "/state"
	f.Fuzz(func(t *testing.T, file []byte) {
		header, err := checkpointfile.ReadHeader(bytes.NewReader(file), int64(len(file)))
		if err == nil { // With the header's checksum made right, the fuzzer reaches the items.
			end := len(header) - 4
			file = bytes.Clone(file)
			binary.LittleEndian.PutUint32(file[end:], checkpointfile.Sum(0, file[:end]))
		}
		require.NoError(t, os.WriteFile(path, file, 0o666))
		r, err := checkpointfile.Open(path)
		if err != nil {
			require.ErrorIs(t, err, checkpointfile.ErrDamaged)
			return
		}
		defer r.Close()
		for _, fault := range r.Verify() {
			require.ErrorIs(t, fault, checkpointfile.ErrDamaged)
		}
		for _, item := range r.Items {
			var array, image bytes.Buffer
			data := file[item.Offset:][:item.Bytes()]
			if Format(npy).Write(&array, r, item) == nil {
				require.True(t, bytes.HasSuffix(array.Bytes(), data))
				require.Zero(t, (array.Len()-len(data))%npyAlignment)
			}
			if Format(vti).Write(&image, r, item) == nil {
				requireImageOf(t, item.Name, image.Bytes())
			}
		}
	})
}

func requireImageOf(t *testing.T, name string, image []byte) {
	var parsed struct {
		Array struct {
			Name string `xml:",attr"`
		} `xml:"ImageData>Piece>PointData>DataArray"`
	}
	text, _, _ := bytes.Cut(image, []byte("<AppendedData"))
	require.NoError(t, xml.Unmarshal(append(text, "</VTKFile>"...), &parsed))
	require.Equal(t, Printable(name), parsed.Array.Name)
}

// openZeros returns a checkpoint with one Block, whose data is a hole in the file.
func openZeros(t *testing.T, mebibytes int) (*checkpointfile.Reader, string) {
	element, _ := checkpointfile.Scalar(0)
	items := []checkpointfile.Item{{Name: "zeros", Element: element, Length: int64(mebibytes) << 20, Shape: []int{mebibytes, 1 << 20}}}
	zeros := make([]byte, 1<<20)
	for range mebibytes {
		items[0].Checksum = checkpointfile.Sum(items[0].Checksum, zeros)
	}
	path, size := t.TempDir()+"/state", checkpointfile.LayOut(items)
	require.NoError(t, os.WriteFile(path, checkpointfile.EncodeHeader(items), 0o666))
	require.NoError(t, os.Truncate(path, size))
	r, err := checkpointfile.Open(path)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r, path
}

func TestMemoryDoesNotGrowWithTheItem(t *testing.T) {
	r, _ := openZeros(t, 128)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.Empty(t, r.Verify())
	require.NoError(t, Format(npy).Write(io.Discard, r, r.Items[0]))
	require.NoError(t, Format(vti).Write(io.Discard, r, r.Items[0]))
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8<<20))
}

func TestLongHeaderTakesVersionTwo(t *testing.T) {
	for length := 65400; length < 65600; length++ {
		header := npyHeader(strings.Repeat("x", length))
		start, stated := 10, int(binary.LittleEndian.Uint16(header[8:]))
		if header[len(npyMagic)] == 2 {
			start, stated = 12, int(binary.LittleEndian.Uint32(header[8:]))
		}
		require.Len(t, header, start+stated)
		require.Zero(t, len(header)%npyAlignment)
	}
}

func TestFileThatShrinksWhileItIsRead(t *testing.T) {
	r, path := openZeros(t, 3)
	require.NoError(t, os.Truncate(path, r.Size-1))
	require.ErrorIs(t, Format(npy).Write(io.Discard, r, r.Items[0]), checkpointfile.ErrDamaged)
}

func TestInterruptedExportLeavesNothing(t *testing.T) {
	folder := t.TempDir()
	ctx, interrupt := context.WithCancel(t.Context())
	err := Replace(ctx, folder+"/out.npy", func(w io.Writer) error {
		_, err := io.WriteString(w, "the first half")
		require.NoError(t, err)
		interrupt()
		_, err = io.WriteString(w, "the second half")
		require.Error(t, err)
		return nil
	})
	require.ErrorIs(t, err, context.Canceled)
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	require.Empty(t, left)
}
