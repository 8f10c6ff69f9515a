// Where the sender offers it, Open MPI's ob1 layer fetches a whole message into a contiguous buffer
// of any length. Into any other it copies, and stops at the end. That is up to the receiver alone.
#define _GNU_SOURCE
#include "overrun.h"
#include "loader.h"
#include "message.h"

int mpiguard_checks_reads, mpiguard_has_checked_read;

// It tells whether the library's calls from one of its files to another come to package interpose first.
int mpiguard_overrides_open_mpi(void) { return mpiguard_overrides("opal_convertor_prepare_for_recv"); }

int mpiguard_open_mpi_parameter_count(void) {
	int (*count)(void) = dlsym(RTLD_DEFAULT, "mca_base_var_get_count");
	return count ? count() : 0;
}

// It gives a text that begins with "name=", which the caller frees, or null for a parameter whose component is not in use.
char *mpiguard_describe_open_mpi_parameter(int index) {
	enum { ON_ONE_LINE = 2 };
	static int (*get)(int, const void *, void *, const char **), (*dump)(int, char ***, int);
	if (!get) get = dlsym(RTLD_DEFAULT, "mca_base_var_get_value");
	if (!dump) dump = dlsym(RTLD_DEFAULT, "mca_base_var_dump");
	char **lines;
	if (!get || !dump || get(index, NULL, NULL, NULL) != 0 || dump(index, &lines, ON_ONE_LINE) != 0) return NULL;
	char *line = lines[0];
	free(lines);
	return line;
}

// The room is the buffer and one spare byte elsewhere. A message that reaches that byte shows by its length.
mpiguard_span mpiguard_guarded_room_of(char **buf, int64_t count, int type) {
	static char spare[3]; // No buffer ends where its middle begins.
	mpiguard_span room = mpiguard_room_of(buf, count, type);
	if (!mpiguard_has(MPIGUARD_OVERRUNS)) return room;
	MPI_Count size;
	MPI_Type_size_x(room.type, &size);
	mpiguard_span_free(room);
	// It is made of bytes, so that no fragment ends within an element.
	room = mpiguard_span_of(size * room.count, MPIGUARD_UINT8);
	int lengths[] = {room.count, 1};
	MPI_Aint offsets[] = {0, (uintptr_t)&spare[1] - (uintptr_t)*buf};
	MPI_Datatype parts[] = {room.type, MPI_UINT8_T}, whole;
	MPI_Type_create_struct(2, lengths, offsets, parts, &whole);
	MPI_Type_commit(&whole);
	mpiguard_span_free(room);
	return (mpiguard_span){1, 1, whole};
}
