// What communicators, windows and files have in common.
#include "object.h"

// Defined in callback.go.
void mpiguard_foreign_error(int kind, mpiguard_handle object, int code);
void mpiguard_foreign_free(int kind, mpiguard_handle object);

__thread mpiguard_thread_state mpiguard_thread;

static MPI_Errhandler error_handlers[3];
static int comm_key, win_key, self_watched;

#define BY_KIND(comm, win, file) (kind == MPIGUARD_COMM ? (comm) : kind == MPIGUARD_WIN ? (win) : (file))
#define COMM ((MPI_Comm)object)
#define WIN ((MPI_Win)object)
#define FH ((MPI_File)object)

static void on_error(int kind, mpiguard_handle object, int code) {
	if (mpiguard_thread.ours) {
		mpiguard_thread.code = code;
	} else if (!mpiguard_thread.in_handler) {
		mpiguard_thread.in_handler = 1;
		mpiguard_foreign_error(kind, object, code);
		mpiguard_thread.in_handler = 0;
	}
}

static void on_comm_error(MPI_Comm *comm, int *code, ...) { on_error(MPIGUARD_COMM, (mpiguard_handle)*comm, *code); }
static void on_win_error(MPI_Win *win, int *code, ...) { on_error(MPIGUARD_WIN, (mpiguard_handle)*win, *code); }
static void on_file_error(MPI_File *file, int *code, ...) { on_error(MPIGUARD_FILE, (mpiguard_handle)*file, *code); }

static int on_comm_free(MPI_Comm comm, int key, void *value, void *state) {
	if (!mpiguard_thread.ours) mpiguard_foreign_free(MPIGUARD_COMM, (mpiguard_handle)comm);
	return MPI_SUCCESS;
}

static int on_win_free(MPI_Win win, int key, void *value, void *state) {
	if (!mpiguard_thread.ours) mpiguard_foreign_free(MPIGUARD_WIN, (mpiguard_handle)win);
	return MPI_SUCCESS;
}

int mpiguard_in_handler(void) { return mpiguard_thread.in_handler; }

int mpiguard_make_error_handlers(void) {
	TRY(MPI_Comm_create_errhandler(on_comm_error, &error_handlers[MPIGUARD_COMM]));
	TRY(MPI_Win_create_errhandler(on_win_error, &error_handlers[MPIGUARD_WIN]));
	TRY(MPI_File_create_errhandler(on_file_error, &error_handlers[MPIGUARD_FILE]));
	TRY(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_comm_free, &comm_key, NULL));
	return OURS(MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_win_free, &win_key, NULL));
}

static int attach(int kind, mpiguard_handle object, MPI_Errhandler handler) {
	return OURS(BY_KIND(MPI_Comm_set_errhandler(COMM, handler), MPI_Win_set_errhandler(WIN, handler),
		MPI_File_set_errhandler(FH, handler)));
}

int mpiguard_set_handler(int kind, mpiguard_handle object, int returns) {
	return attach(kind, object, returns ? MPI_ERRORS_RETURN : error_handlers[kind]);
}

int mpiguard_restore_handler(int kind, mpiguard_handle object, mpiguard_handle handler) {
	MPI_Errhandler theirs = (MPI_Errhandler)handler;
	int code = attach(kind, object, theirs);
	OURS(MPI_Errhandler_free(&theirs));
	return code;
}

int mpiguard_get_handler(int kind, mpiguard_handle object, mpiguard_handle *handler, int *returns) {
	MPI_Errhandler theirs;
	TRY(BY_KIND(MPI_Comm_get_errhandler(COMM, &theirs), MPI_Win_get_errhandler(WIN, &theirs),
		MPI_File_get_errhandler(FH, &theirs)));
	// MPICH gives the null handler for a window that still has its default.
	if (theirs == MPI_ERRHANDLER_NULL) theirs = MPI_ERRORS_ARE_FATAL;
	*handler = (mpiguard_handle)theirs;
	*returns = theirs == MPI_ERRORS_RETURN;
	return MPI_SUCCESS;
}

// An attribute's delete callback is how we learn that foreign code freed an object. Files have none.
int mpiguard_watch(int kind, mpiguard_handle object, int on) {
	if (kind == MPIGUARD_COMM && COMM == MPI_COMM_SELF) self_watched = on;
	if (on) return OURS(BY_KIND(MPI_Comm_set_attr(COMM, comm_key, NULL), MPI_Win_set_attr(WIN, win_key, NULL), 0));
	return OURS(BY_KIND(MPI_Comm_delete_attr(COMM, comm_key), MPI_Win_delete_attr(WIN, win_key), 0));
}

// Tells Go of a foreign MPI_Finalize before it begins, rather than from within it.
void mpiguard_announce_finalize(void) {
	if (mpiguard_thread.ours || !self_watched) return;
	mpiguard_watch(MPIGUARD_COMM, (mpiguard_handle)MPI_COMM_SELF, 0);
	mpiguard_foreign_free(MPIGUARD_COMM, (mpiguard_handle)MPI_COMM_SELF);
}

int mpiguard_set_name(int kind, mpiguard_handle object, const char *name) {
	return OURS(BY_KIND(MPI_Comm_set_name(COMM, name), MPI_Win_set_name(WIN, name), 0));
}

int mpiguard_get_name(int kind, mpiguard_handle object, char *name) {
	int length;
	return OURS(BY_KIND(MPI_Comm_get_name(COMM, name, &length), MPI_Win_get_name(WIN, name, &length), 0));
}

static int group_of(int kind, mpiguard_handle object, MPI_Group *group) {
	return BY_KIND(MPI_Comm_group(COMM, group), MPI_Win_get_group(WIN, group), MPI_File_get_group(FH, group));
}

// Finds n members among the world ranks in guesses, or in the whole world if there are none. One that is not there is negative.
int mpiguard_find_members(int kind, mpiguard_handle object, int n, int *ranks, int guessed, int *guesses, int *places) {
	MPI_Group group, world, part = MPI_GROUP_NULL;
	TRY(group_of(kind, object, &group));
	MPI_Comm_group(MPI_COMM_WORLD, &world);
	int code = guessed ? OURS(MPI_Group_incl(world, guessed, guesses, &part)) : MPI_SUCCESS;
	if (code == MPI_SUCCESS) code = OURS(MPI_Group_translate_ranks(group, n, ranks, guessed ? part : world, places));
	if (part != MPI_GROUP_NULL) MPI_Group_free(&part);
	MPI_Group_free(&world);
	MPI_Group_free(&group);
	return code;
}

int mpiguard_place(int kind, mpiguard_handle object, int *rank, int *size) {
	MPI_Group group;
	int inter = 0;
	if (kind == MPIGUARD_COMM) TRY(MPI_Comm_test_inter(COMM, &inter));
	if (inter) return MPI_ERR_UNSUPPORTED_OPERATION;
	TRY(group_of(kind, object, &group));
	MPI_Group_rank(group, rank);
	MPI_Group_size(group, size);
	return OURS(MPI_Group_free(&group));
}

int mpiguard_free(int kind, mpiguard_handle object) {
	MPI_Comm comm = COMM;
	MPI_Win win = WIN;
	MPI_File file = FH;
	return OURS(BY_KIND(MPI_Comm_free(&comm), MPI_Win_free(&win), MPI_File_close(&file)));
}

#if MPIGUARD_ABI == MPIGUARD_ABI_STANDARD
#define TO_INT(Kind, handle) MPI_##Kind##_toint(handle)
#define FROM_INT(Kind, fint) MPI_##Kind##_fromint(fint)
#define MPI_File_c2f MPI_File_toint
#define MPI_File_f2c MPI_File_fromint
#elif MPIGUARD_ABI == MPIGUARD_ABI_MPICH && defined(MPICH_NUMVERSION)
// Some versions have functions for this and others macros, so a program must need neither.
#define TO_INT(Kind, handle) (handle)
#define FROM_INT(Kind, fint) (fint)
#else
#define TO_INT(Kind, handle) MPI_##Kind##_c2f(handle)
#define FROM_INT(Kind, fint) MPI_##Kind##_f2c(fint)
#endif

int mpiguard_c2f(int kind, mpiguard_handle object) {
	return BY_KIND(TO_INT(Comm, COMM), TO_INT(Win, WIN), MPI_File_c2f(FH));
}

// Gives zero for the null object, and for an integer that the library rejects.
mpiguard_handle mpiguard_f2c(int kind, int fint) {
	mpiguard_thread.ours = 1;
	mpiguard_handle object = BY_KIND((mpiguard_handle)FROM_INT(Comm, fint), (mpiguard_handle)FROM_INT(Win, fint),
		(mpiguard_handle)MPI_File_f2c(fint));
	mpiguard_thread.ours = 0;
	return BY_KIND(COMM == MPI_COMM_NULL, WIN == MPI_WIN_NULL, FH == MPI_FILE_NULL) ? 0 : object;
}
