//go:build !nointerpose

// Makes two wrappers of each row of calls.h: MPI_X, and PMPI_X, which Fortran's bindings call.
#define _GNU_SOURCE
#include "call.h"
#include "calls.h"

#include "next.h"

typedef const void *type_of_in;
typedef void *type_of_out, *type_of_value;
typedef int type_of_peer, type_of_tag, type_of_dest, type_of_dest_tag, type_of_root, type_of_n, type_of_second_n, type_of_key, type_of_reorder;
typedef int *type_of_flag, *type_of_indices, *type_of_done_count, *type_of_argc;
typedef const int *type_of_list, *type_of_second_list, *type_of_weights, *type_of_second_weights;
typedef char ***type_of_argv;
typedef const char *type_of_name;
typedef MPI_Datatype type_of_type, type_of_sent_type;
typedef const MPI_Datatype *type_of_types, *type_of_sent_types;
typedef MPI_Comm type_of_comm, *type_of_made_COMM;
typedef MPI_Win type_of_win, *type_of_made_WIN;
typedef MPI_File type_of_file, *type_of_made_FILE;
typedef MPI_Op type_of_op;
typedef MPI_Info type_of_info;
typedef MPI_Group type_of_group;
typedef MPI_Aint type_of_size;
typedef MPI_Offset type_of_offset;
typedef MPI_Request *type_of_request;
typedef MPI_Status *type_of_status;
typedef MPI_Message *type_of_message;

// These are wider in the forms for large counts.
#define type_of_count COUNT
#define type_of_sent COUNT
#define type_of_counts const COUNT *
#define type_of_sent_counts const COUNT *
#define type_of_unit OFFSET
#define type_of_offsets const OFFSET *
#define type_of_sent_offsets const OFFSET *

#define P1(name) type_of_##name name
#define P2(name, ...) P1(name), P1(__VA_ARGS__)
#define P3(name, ...) P1(name), P2(__VA_ARGS__)
#define P4(name, ...) P1(name), P3(__VA_ARGS__)
#define P5(name, ...) P1(name), P4(__VA_ARGS__)
#define P6(name, ...) P1(name), P5(__VA_ARGS__)
#define P7(name, ...) P1(name), P6(__VA_ARGS__)
#define P8(name, ...) P1(name), P7(__VA_ARGS__)
#define P9(name, ...) P1(name), P8(__VA_ARGS__)
#define P10(name, ...) P1(name), P9(__VA_ARGS__)
#define P11(name, ...) P1(name), P10(__VA_ARGS__)
#define P12(name, ...) P1(name), P11(__VA_ARGS__)
#define THIRTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, m, ...) m
#define PARAMETERS(...) THIRTEENTH(__VA_ARGS__, P12, P11, P10, P9, P8, P7, P6, P5, P4, P3, P2, P1)(__VA_ARGS__)

#define NUMBER(name, ...) ROW_##name,
enum { COUNTED_CALLS(NUMBER) OTHER_CALLS(NUMBER) };

// An object is forgotten whoever frees it, since its handle will be another's.
#define ENTRY(symbol, name, function, role, ...) \
	int function(PARAMETERS(__VA_ARGS__)) { \
		static void *next; \
		__typeof__(PMPI_##name) *call = function_of(&next, symbol, PMPI_##name); \
		if (MPIGUARD_##role != MPIGUARD_FREES && !mpiguard_is_foreign()) return call(__VA_ARGS__); \
		return watch_##name(__VA_ARGS__, call, (uintptr_t)__builtin_return_address(0)); \
	}

// Our PMPI_X has an empty version. The loader takes that for the plain name, but the linker does not,
// and so still takes the library's own from an archive.
#define ENTRIES(name, role, ...) \
	__attribute__((weak)) ENTRY("MPI_" #name, name, MPI_##name, role, __VA_ARGS__) \
	ENTRY("PMPI_" #name, name, mpiguard_PMPI_##name, role, __VA_ARGS__) \
	__asm__(".symver mpiguard_PMPI_" #name ", PMPI_" #name "@");

#define WRAP_AS(name, number, role, facts, ...) \
	static __attribute__((noinline)) int watch_##name(PARAMETERS(__VA_ARGS__), __typeof__(PMPI_##name) *next, uintptr_t caller) { \
		const mpiguard_call call = {.row = number, SPREAD facts}; \
		__attribute__((cleanup(mpiguard_leave_call))) mpiguard_call_state state; \
		mpiguard_begin_call(&call, caller, &state); \
		int code = next(__VA_ARGS__); \
		mpiguard_end_call(&call, &state, code); \
		return code; \
	} \
	ENTRIES(name, role, __VA_ARGS__)

#define COUNT int
#define OFFSET int
#define WRAP(name, ...) WRAP_AS(name, ROW_##name, __VA_ARGS__)
COUNTED_CALLS(WRAP)
OTHER_CALLS(WRAP)

#if MPI_VERSION >= 4 && MPIGUARD_ABI != MPIGUARD_ABI_OPEN_MPI
#undef COUNT
#undef OFFSET
#define COUNT MPI_Count
#define OFFSET MPI_Aint
#define WRAP_LARGE(name, ...) WRAP_AS(name##_c, ROW_##name, __VA_ARGS__)
COUNTED_CALLS(WRAP_LARGE)
#endif

// Go ends the job, unless it does not listen or does not answer.
#define ABORT(function, symbol) \
	int function(MPI_Comm comm, int code) { \
		static void *next; \
		if (!mpiguard_thread.ours) mpiguard_report_abort(code, mpiguard_inside); \
		return ((__typeof__(PMPI_Abort) *)function_of(&next, symbol, PMPI_Abort))(comm, code); \
	}

__attribute__((weak)) ABORT(MPI_Abort, "MPI_Abort")
ABORT(mpiguard_PMPI_Abort, "PMPI_Abort")
__asm__(".symver mpiguard_PMPI_Abort, PMPI_Abort@");

// The wrappers work if every library finds them first, and they find the library.
__attribute__((constructor)) static void look_at_order(void) { mpiguard_sees = mpiguard_overrides("PMPI_Barrier"); }
