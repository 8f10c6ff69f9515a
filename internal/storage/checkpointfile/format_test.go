package checkpointfile

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzHeader(f *testing.F) {
	for _, name := range []string{"version1", "version2", "version3", "version4"} {
		good, err := os.ReadFile("../../../tests/testdata/" + name + ".checkpoint")
		require.NoError(f, err)
		f.Add(good)
	}
	f.Add(EncodeHeader([]Item{{Name: "huge", Length: 1 << 62, Element: Element{Code: 3, Bytes: 8}}}))
	f.Fuzz(func(t *testing.T, file []byte) {
		header, err := ReadHeader(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			return
		}
		// With the checksum made right, the fuzzer reaches the entries.
		body := header[:len(header)-checksumBytes]
		header = binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, castagnoli()))
		items, err := ParseHeader(header, int64(len(file)))
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			return
		}
		end := int64(len(header))
		for _, item := range items {
			require.Equal(t, end+item.Padding, item.Offset)
			end = item.Offset + item.Bytes()
			require.NoError(t, item.Element.Check(item.Name, item.Element))
			require.Error(t, item.Element.Check(item.Name, Element{RecordCode, 1 << 40, "T\n.X int8 at 0"}))
		}
		require.EqualValues(t, len(file), end)
		if VersionOf(header) == newestVersion {
			require.Equal(t, header, EncodeHeader(items))
		}
	})
}

func FuzzChecksumOfParts(f *testing.F) {
	f.Add(bytes.Repeat([]byte("any bytes at all"), 999), uint(5000))
	f.Fuzz(func(t *testing.T, data []byte, cut uint) {
		cut %= uint(len(data) + 1)
		first, rest := crc32.Checksum(data[:cut], castagnoli()), crc32.Checksum(data[cut:], castagnoli())
		require.Equal(t, crc32.Checksum(data, castagnoli()), Contribution(first, int64(len(data))-int64(cut))^rest)
	})
}
