package checkpoint

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mpiguard/mpiguard/internal/native"
)

func FuzzHeader(f *testing.F) {
	for _, name := range []string{"version1", "version2", "version3"} {
		good, err := os.ReadFile("../../tests/testdata/" + name + ".checkpoint")
		require.NoError(f, err)
		f.Add(good)
	}
	f.Add(encodeHeader([]stored{{name: "huge", length: 1 << 62, element: element{code: native.Int64.Code(), bytes: 8}}}))
	f.Fuzz(func(t *testing.T, file []byte) {
		header, err := readHeader(bytes.NewReader(file), int64(len(file)))
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			return
		}
		// With the checksum made right, the fuzzer reaches the entries.
		body := header[:len(header)-checksumBytes]
		header = binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, castagnoli()))
		items, err := parseHeader(header, int64(len(file)))
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			return
		}
		end := int64(len(header))
		for _, item := range items {
			require.Equal(t, end, item.offset)
			end += item.bytes()
			require.NoError(t, item.element.check(item.name, item.element))
			require.Error(t, item.element.check(item.name, element{recordCode, 1 << 40, "T\n.X int8 at 0"}))
		}
		require.EqualValues(t, len(file), end)
		if versionOf(header) == newestVersion {
			require.Equal(t, header, encodeHeader(items))
		}
	})
}

func FuzzChecksumOfParts(f *testing.F) {
	f.Add(bytes.Repeat([]byte("any bytes at all"), 999), uint(5000))
	f.Fuzz(func(t *testing.T, data []byte, cut uint) {
		cut %= uint(len(data) + 1)
		first, rest := crc32.Checksum(data[:cut], castagnoli()), crc32.Checksum(data[cut:], castagnoli())
		require.Equal(t, crc32.Checksum(data, castagnoli()), contribution(first, int64(len(data))-int64(cut))^rest)
	})
}
