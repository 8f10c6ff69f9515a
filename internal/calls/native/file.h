#pragma once
#include "shim.h"

static inline mpiguard_handle mpiguard_file_null(void) { return (mpiguard_handle)MPI_FILE_NULL; }

mpiguard_made mpiguard_file_open(mpiguard_handle comm, char *path, int mode, char *hints);
int mpiguard_file_hints(mpiguard_handle file, char *hints, int room);
int mpiguard_file_layout(mpiguard_handle file, int *mode, int *plain);
mpiguard_made mpiguard_file_comm(mpiguard_handle file);
int mpiguard_file_size(mpiguard_handle file, int64_t *size);
int mpiguard_file_truncate(mpiguard_handle file, int64_t size);
int mpiguard_file_sync(mpiguard_handle file);
int mpiguard_file_view(mpiguard_handle file, int64_t offset, int element, int dims, int *sizes, int *counts, int *starts);
mpiguard_status mpiguard_file_transfer(mpiguard_handle file, int writes, int collective, char *buf, int bytes, int64_t offset);
