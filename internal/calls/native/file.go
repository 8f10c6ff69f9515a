package native

// #include "file.h"
import "C"

import "strings"

// The library's access modes.
const (
	ModeReadOnly  = C.MPI_MODE_RDONLY
	ModeWriteOnly = C.MPI_MODE_WRONLY
	ModeReadWrite = C.MPI_MODE_RDWR
	ModeCreate    = C.MPI_MODE_CREATE
)

// FileNull is MPI_FILE_NULL, which carries the default handler of files.
func FileNull() Handle { return Handle(C.mpiguard_file_null()) }

// OpenFile is MPI_File_open.
func OpenFile(comm Handle, path string, mode int, hints map[string]string) (Handle, error) {
	var packed strings.Builder
	for key, value := range hints {
		packed.WriteString(key + "\x00" + value + "\x00")
	}
	return handleOf(C.mpiguard_file_open(comm.c(), cString(path), C.int(mode), cString(packed.String())))
}

// FileHints is MPI_File_get_info.
func FileHints(file Handle) (map[string]string, error) {
	packed := make([]byte, 1<<16)
	if err := check(C.mpiguard_file_hints(file.c(), BufferOf(packed).chars(), C.int(len(packed)))); err != nil {
		return nil, err
	}
	hints := map[string]string{}
	for words := strings.Split(string(packed), "\x00"); words[0] != ""; words = words[2:] {
		hints[words[0]] = words[1]
	}
	return hints, nil
}

// FileLayout returns the file's access mode, and whether it has the default view.
func FileLayout(file Handle) (mode int, plain bool, err error) {
	var amode, yes C.int
	err = check(C.mpiguard_file_layout(file.c(), &amode, &yes))
	return int(amode), yes != 0, err
}

// FileComm makes a communicator of the file's ranks. It is collective over them.
func FileComm(file Handle) (Handle, error) { return handleOf(C.mpiguard_file_comm(file.c())) }

// FileSize is MPI_File_get_size.
func FileSize(file Handle) (int64, error) {
	var size C.int64_t
	err := check(C.mpiguard_file_size(file.c(), &size))
	return int64(size), err
}

// TruncateFile is MPI_File_set_size.
func TruncateFile(file Handle, size int64) error {
	return check(C.mpiguard_file_truncate(file.c(), C.int64_t(size)))
}

// SyncFile is MPI_File_sync.
func SyncFile(file Handle) error { return check(C.mpiguard_file_sync(file.c())) }

// SetFileView is MPI_File_set_view for a block of an array, or for all bytes if sizes is empty.
func SetFileView(file Handle, offset int64, element int, sizes, counts, starts []int32) error {
	return check(C.mpiguard_file_view(file.c(), C.int64_t(offset), C.int(element), C.int(len(sizes)), ints(sizes), ints(counts), ints(starts)))
}

// MaxTransfer is the most bytes that one TransferFile takes.
const MaxTransfer = 1 << 30

// TransferFile is MPI_File_read_at or MPI_File_write_at, or their collective forms.
func TransferFile(file Handle, writes, collective bool, data []byte, offset int64) (int, error) {
	status, err := statusOf(C.mpiguard_file_transfer(file.c(), flag(writes), flag(collective),
		BufferOf(data).chars(), C.int(len(data)), C.int64_t(offset)))
	if err != nil {
		return 0, err
	}
	return min(max(status.Bytes, 0), len(data)), nil
}
