#include "ulfm.h"

#if !MPIGUARD_ULFM
#define MPIX_Comm_revoke(...) MPI_ERR_UNSUPPORTED_OPERATION
#define MPIX_Comm_is_revoked(...) MPI_ERR_UNSUPPORTED_OPERATION
#define MPIX_Comm_shrink(...) MPI_ERR_UNSUPPORTED_OPERATION
#define MPIX_Comm_agree(...) MPI_ERR_UNSUPPORTED_OPERATION
#define MPIX_Comm_get_failed(...) MPI_ERR_UNSUPPORTED_OPERATION
#define MPIX_Comm_ack_failed(...) MPI_ERR_UNSUPPORTED_OPERATION
#endif

int mpiguard_revoke(mpiguard_handle comm) { return OURS(MPIX_Comm_revoke((MPI_Comm)comm)); }

int mpiguard_revoked(mpiguard_handle comm) {
	int revoked = 0;
	OURS(MPIX_Comm_is_revoked((MPI_Comm)comm, &revoked));
	return revoked;
}

mpiguard_made mpiguard_shrink(mpiguard_handle comm) {
	MPI_Comm survivors = MPI_COMM_NULL;
	mpiguard_agreement agreement;
	mpiguard_begin_agreement(&agreement, (MPI_Comm)comm);
	int code = OURS(MPIX_Comm_shrink((MPI_Comm)comm, &survivors));
	mpiguard_end_agreement(&agreement);
	return mpiguard_made_comm(code, &survivors);
}

int mpiguard_agree(mpiguard_handle comm, int *flags) {
	mpiguard_agreement agreement;
	mpiguard_begin_agreement(&agreement, (MPI_Comm)comm);
	int code = OURS(MPIX_Comm_agree((MPI_Comm)comm, flags));
	mpiguard_end_agreement(&agreement);
	return code;
}

// Counts the ranks known to be dead, and lists as many as there is room for.
int mpiguard_failed(mpiguard_handle comm, int acknowledge, int *ranks, int room, int *n) {
	MPI_Group failed = MPI_GROUP_NULL, all;
	TRY(MPIX_Comm_get_failed((MPI_Comm)comm, &failed));
	MPI_Group_size(failed, n);
	MPI_Comm_group((MPI_Comm)comm, &all);
	for (int i = 0; i < *n && i < room; i++) MPI_Group_translate_ranks(failed, 1, &i, all, &ranks[i]);
	MPI_Group_free(&all);
	if (failed != MPI_GROUP_EMPTY) MPI_Group_free(&failed);
	if (acknowledge && *n) TRY(MPIX_Comm_ack_failed((MPI_Comm)comm, *n, &acknowledge));
	return MPI_SUCCESS;
}
