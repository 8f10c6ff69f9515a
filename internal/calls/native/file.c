#include "file.h"

#include <stdio.h>
#include <string.h>

// Hints cross as keys and values in turn, each ended by a zero, with an empty key last.

mpiguard_made mpiguard_file_open(mpiguard_handle comm, char *path, int mode, char *hints) {
	MPI_Info info;
	MPI_File file = MPI_FILE_NULL;
	int code = OURS(MPI_Info_create(&info));
	if (code != MPI_SUCCESS) return (mpiguard_made){0, code};
	while (*hints && code == MPI_SUCCESS) {
		char *value = hints + strlen(hints) + 1;
		if (strlen(hints) < MPI_MAX_INFO_KEY) code = OURS(MPI_Info_set(info, hints, value)); // It knows no longer key.
		hints = value + strlen(value) + 1;
	}
	if (code == MPI_SUCCESS) code = OURS(MPI_File_open((MPI_Comm)comm, path, mode, info, &file));
	MPI_Info_free(&info);
	return (mpiguard_made){code == MPI_SUCCESS ? (mpiguard_handle)file : 0, code};
}

int mpiguard_file_hints(mpiguard_handle file, char *hints, int room) {
	MPI_Info info;
	int n = 0, found;
	TRY(MPI_File_get_info((MPI_File)file, &info));
	MPI_Info_get_nkeys(info, &n);
	for (int i = 0; i < n && room > MPI_MAX_INFO_KEY + MPI_MAX_INFO_VAL + 3; i++) {
		char key[MPI_MAX_INFO_KEY + 1] = "", value[MPI_MAX_INFO_VAL + 1] = "";
		MPI_Info_get_nthkey(info, i, key);
		MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
		int used = sprintf(hints, "%s%c%s", key, 0, value) + 1;
		hints += used;
		room -= used;
	}
	return OURS(MPI_Info_free(&info));
}

// Gives the access mode, and whether the view is the default one: all bytes.
int mpiguard_file_layout(mpiguard_handle file, int *mode, int *plain) {
	MPI_Offset first, far;
	TRY(MPI_File_get_amode((MPI_File)file, mode));
	TRY(MPI_File_get_byte_offset((MPI_File)file, 0, &first));
	TRY(MPI_File_get_byte_offset((MPI_File)file, 1 << 16, &far));
	*plain = first == 0 && far == 1 << 16;
	return MPI_SUCCESS;
}

// Collective over the file's ranks.
mpiguard_made mpiguard_file_comm(mpiguard_handle file) {
	MPI_Group group;
	MPI_Comm comm;
	int code = OURS(MPI_File_get_group((MPI_File)file, &group));
	if (code != MPI_SUCCESS) return (mpiguard_made){0, code};
	code = OURS(MPI_Comm_create_group(MPI_COMM_WORLD, group, 32767, &comm));
	MPI_Group_free(&group);
	return mpiguard_made_comm(code, &comm);
}

int mpiguard_file_size(mpiguard_handle file, int64_t *size) {
	MPI_Offset bytes = 0;
	TRY(MPI_File_get_size((MPI_File)file, &bytes));
	*size = bytes;
	return MPI_SUCCESS;
}

int mpiguard_file_truncate(mpiguard_handle file, int64_t size) { return OURS(MPI_File_set_size((MPI_File)file, size)); }

int mpiguard_file_sync(mpiguard_handle file) { return OURS(MPI_File_sync((MPI_File)file)); }

// With no dimensions, the view is all bytes from offset on.
int mpiguard_file_view(mpiguard_handle file, int64_t offset, int element, int dims, int *sizes, int *counts, int *starts) {
	MPI_Datatype cell, block = MPI_BYTE;
	if (dims) {
		TRY(MPI_Type_contiguous(element, MPI_BYTE, &cell));
		TRY(MPI_Type_create_subarray(dims, sizes, counts, starts, MPI_ORDER_C, cell, &block));
		MPI_Type_free(&cell);
		MPI_Type_commit(&block);
	}
	int code = OURS(MPI_File_set_view((MPI_File)file, offset, MPI_BYTE, block, "native", MPI_INFO_NULL));
	if (dims) MPI_Type_free(&block);
	return code;
}

mpiguard_status mpiguard_file_transfer(mpiguard_handle handle, int writes, int collective, char *buf, int bytes, int64_t offset) {
	static char nothing;
	MPI_File file = (MPI_File)handle;
	MPI_Status status = {0};
	if (!bytes) buf = &nothing;
	int code = OURS(writes ? (collective ? MPI_File_write_at_all : MPI_File_write_at)(file, offset, buf, bytes, MPI_BYTE, &status)
		: (collective ? MPI_File_read_at_all : MPI_File_read_at)(file, offset, buf, bytes, MPI_BYTE, &status));
	status.MPI_SOURCE = 0;
	return mpiguard_status_of(code, &status);
}
