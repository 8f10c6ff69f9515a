// The calls that we wrap. A row has the call's name, its role, the fields of mpiguard_call
// that describe it, and its parameters. A parameter's name gives its type, as in wrappers.c.
#pragma once

#define ON_COMM .kind = MPIGUARD_COMM, .handle = (mpiguard_handle)comm
#define ON_WIN .kind = MPIGUARD_WIN, .handle = (mpiguard_handle)win
#define ON_FILE .kind = MPIGUARD_FILE, .handle = (mpiguard_handle)file
#define ON_FREED(what) .kind = MPIGUARD_##what, .handle = made_##what ? (mpiguard_handle)*made_##what : 0
#define DATA .data = {count, type}
#define ENVELOPE ON_COMM, .peer = peer, .tag = tag
#define MESSAGE ENVELOPE, DATA
#define POSTED .made_request = request
#define PERSISTENT POSTED, .persistent = 1
#define ROOTED ON_COMM, .root = root
#define REDUCED ON_COMM, DATA, .op = &op
#define UNEVEN .is_long = 1
#define MAKES(what, ...) .making = &(mpiguard_making){made_##what, MPIGUARD_##what, __VA_ARGS__}, .is_long = 1
#define GIVEN(...) .given = &(mpiguard_given){__VA_ARGS__}

// A collective, and its nonblocking form.
#define BOTH(ROW, blocking, nonblocking, facts, ...) \
	ROW(blocking, COLLECTS, facts, __VA_ARGS__) \
	ROW(nonblocking, COLLECTS, (SPREAD facts, POSTED), __VA_ARGS__, request)
#define SPREAD(...) __VA_ARGS__

// These have a form for large counts too, from MPI 4 on.
#define COUNTED_CALLS(ROW) \
	ROW(Send, SENDS, (MESSAGE), in, count, type, peer, tag, comm) \
	ROW(Ssend, SENDS, (MESSAGE), in, count, type, peer, tag, comm) \
	ROW(Rsend, SENDS, (MESSAGE), in, count, type, peer, tag, comm) \
	ROW(Bsend, SENDS, (MESSAGE), in, count, type, peer, tag, comm) \
	ROW(Recv, RECEIVES, (MESSAGE), out, count, type, peer, tag, comm, status) \
	ROW(Mrecv, WORKS, (), out, count, type, message, status) \
	ROW(Sendrecv, EXCHANGES, (MESSAGE, .send = &(mpiguard_send){dest, dest_tag, {sent, sent_type}}), in, sent, sent_type, dest, dest_tag, out, count, type, peer, tag, comm, status) \
	ROW(Sendrecv_replace, EXCHANGES, (MESSAGE, .send = &(mpiguard_send){dest, dest_tag, {count, type}}), out, count, type, dest, dest_tag, peer, tag, comm, status) \
	ROW(Isend, SENDS, (MESSAGE, POSTED), in, count, type, peer, tag, comm, request) \
	ROW(Issend, SENDS, (MESSAGE, POSTED), in, count, type, peer, tag, comm, request) \
	ROW(Irsend, SENDS, (MESSAGE, POSTED), in, count, type, peer, tag, comm, request) \
	ROW(Irecv, RECEIVES, (MESSAGE, POSTED), out, count, type, peer, tag, comm, request) \
	ROW(Send_init, SENDS, (MESSAGE, PERSISTENT), in, count, type, peer, tag, comm, request) \
	ROW(Ssend_init, SENDS, (MESSAGE, PERSISTENT), in, count, type, peer, tag, comm, request) \
	ROW(Rsend_init, SENDS, (MESSAGE, PERSISTENT), in, count, type, peer, tag, comm, request) \
	ROW(Recv_init, RECEIVES, (MESSAGE, PERSISTENT), out, count, type, peer, tag, comm, request) \
	BOTH(ROW, Bcast, Ibcast, (ROOTED, DATA), out, count, type, root, comm) \
	BOTH(ROW, Reduce, Ireduce, (REDUCED, .root = root), in, out, count, type, op, root, comm) \
	BOTH(ROW, Allreduce, Iallreduce, (REDUCED), in, out, count, type, op, comm) \
	BOTH(ROW, Scan, Iscan, (REDUCED), in, out, count, type, op, comm) \
	BOTH(ROW, Exscan, Iexscan, (REDUCED), in, out, count, type, op, comm) \
	BOTH(ROW, Reduce_scatter_block, Ireduce_scatter_block, (REDUCED), in, out, count, type, op, comm) \
	BOTH(ROW, Reduce_scatter, Ireduce_scatter, (ON_COMM, UNEVEN, .data = {0, type}, .op = &op), in, out, counts, type, op, comm) \
	BOTH(ROW, Gather, Igather, (ROOTED, .data = {sent, sent_type}, .at_root = &(mpiguard_data){count, type}), in, sent, sent_type, out, count, type, root, comm) \
	BOTH(ROW, Scatter, Iscatter, (ROOTED, DATA, .at_root = &(mpiguard_data){sent, sent_type}), in, sent, sent_type, out, count, type, root, comm) \
	BOTH(ROW, Allgather, Iallgather, (ON_COMM, DATA), in, sent, sent_type, out, count, type, comm) \
	BOTH(ROW, Alltoall, Ialltoall, (ON_COMM, DATA), in, sent, sent_type, out, count, type, comm) \
	BOTH(ROW, Gatherv, Igatherv, (ROOTED, UNEVEN), in, sent, sent_type, out, counts, offsets, type, root, comm) \
	BOTH(ROW, Scatterv, Iscatterv, (ROOTED, UNEVEN), in, sent_counts, sent_offsets, sent_type, out, count, type, root, comm) \
	BOTH(ROW, Allgatherv, Iallgatherv, (ON_COMM, UNEVEN), in, sent, sent_type, out, counts, offsets, type, comm) \
	BOTH(ROW, Alltoallv, Ialltoallv, (ON_COMM, UNEVEN), in, sent_counts, sent_offsets, sent_type, out, counts, offsets, type, comm) \
	BOTH(ROW, Alltoallw, Ialltoallw, (ON_COMM, UNEVEN), in, sent_counts, sent_offsets, sent_types, out, counts, offsets, types, comm) \
	BOTH(ROW, Neighbor_allgather, Ineighbor_allgather, (ON_COMM, UNEVEN), in, sent, sent_type, out, count, type, comm) \
	BOTH(ROW, Neighbor_allgatherv, Ineighbor_allgatherv, (ON_COMM, UNEVEN), in, sent, sent_type, out, counts, offsets, type, comm) \
	BOTH(ROW, Neighbor_alltoall, Ineighbor_alltoall, (ON_COMM, UNEVEN), in, sent, sent_type, out, count, type, comm) \
	BOTH(ROW, Neighbor_alltoallv, Ineighbor_alltoallv, (ON_COMM, UNEVEN), in, sent_counts, sent_offsets, sent_type, out, counts, offsets, type, comm) \
	ROW(Win_create, COLLECTS, (ON_COMM, MAKES(WIN, 1)), out, size, unit, info, comm, made_WIN) \
	ROW(Win_allocate, COLLECTS, (ON_COMM, MAKES(WIN, 1)), size, unit, info, comm, out, made_WIN) \
	ROW(Win_allocate_shared, COLLECTS, (ON_COMM, MAKES(WIN, 1)), size, unit, info, comm, out, made_WIN) \
	ROW(File_read_all, COLLECTS, (ON_FILE, DATA), file, out, count, type, status) \
	ROW(File_read_at_all, COLLECTS, (ON_FILE, DATA), file, offset, out, count, type, status) \
	ROW(File_read_ordered, COLLECTS, (ON_FILE, DATA), file, out, count, type, status) \
	ROW(File_write_all, COLLECTS, (ON_FILE, DATA), file, in, count, type, status) \
	ROW(File_write_at_all, COLLECTS, (ON_FILE, DATA), file, offset, in, count, type, status) \
	ROW(File_write_ordered, COLLECTS, (ON_FILE, DATA), file, in, count, type, status) \
	ROW(File_read, WORKS, (ON_FILE, DATA), file, out, count, type, status) \
	ROW(File_read_at, WORKS, (ON_FILE, DATA), file, offset, out, count, type, status) \
	ROW(File_write, WORKS, (ON_FILE, DATA), file, in, count, type, status) \
	ROW(File_write_at, WORKS, (ON_FILE, DATA), file, offset, in, count, type, status) \
	PERSISTENT_COLLECTIVES(ROW)

// These two must be counted, since other ranks may make them from Go.
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PERSISTENT_COLLECTIVES(ROW) \
	ROW(Bcast_init, COLLECTS, (ROOTED, DATA), out, count, type, root, comm, info, request) \
	ROW(Allreduce_init, COLLECTS, (REDUCED), in, out, count, type, op, comm, info, request)
#else
#define PERSISTENT_COLLECTIVES(ROW)
#endif

#define OTHER_CALLS(ROW) \
	ROW(Init, INITS, (), argc, argv) \
	ROW(Init_thread, INITS, (), argc, argv, n, flag) \
	ROW(Probe, RECEIVES, (ENVELOPE), peer, tag, comm, status) \
	ROW(Mprobe, RECEIVES, (ENVELOPE), peer, tag, comm, message, status) \
	ROW(Start, STARTS, (GIVEN(1, request)), request) \
	ROW(Startall, STARTS, (GIVEN(n, request)), n, request) \
	ROW(Wait, WAITS_FOR_ALL, (GIVEN(1, request)), request, status) \
	ROW(Waitall, WAITS_FOR_ALL, (GIVEN(n, request)), n, request, status) \
	ROW(Waitany, WAITS_FOR_ANY, (GIVEN(n, request, .indices = indices)), n, request, indices, status) \
	ROW(Waitsome, WAITS_FOR_ANY, (GIVEN(n, request, .indices = indices, .done_count = done_count)), n, request, done_count, indices, status) \
	ROW(Test, TESTS, (GIVEN(1, request, .flag = flag)), request, flag, status) \
	ROW(Testall, TESTS, (GIVEN(n, request, .flag = flag)), n, request, flag, status) \
	ROW(Testany, TESTS, (GIVEN(n, request, .indices = indices, .flag = flag)), n, request, indices, flag, status) \
	ROW(Testsome, TESTS, (GIVEN(n, request, .indices = indices, .done_count = done_count)), n, request, done_count, indices, status) \
	ROW(Request_free, DROPS, (GIVEN(1, request)), request) \
	BOTH(ROW, Barrier, Ibarrier, (ON_COMM), comm) \
	ROW(Comm_dup, COLLECTS, (ON_COMM, MAKES(COMM, 1)), comm, made_COMM) \
	ROW(Comm_idup, COLLECTS, (ON_COMM, MAKES(COMM, 1), POSTED), comm, made_COMM, request) \
	ROW(Comm_dup_with_info, COLLECTS, (ON_COMM, MAKES(COMM, 1)), comm, info, made_COMM) \
	ROW(Comm_split, COLLECTS, (ON_COMM, MAKES(COMM, 0)), comm, n, key, made_COMM) \
	ROW(Comm_split_type, COLLECTS, (ON_COMM, MAKES(COMM, 0)), comm, n, key, info, made_COMM) \
	ROW(Comm_create, COLLECTS, (ON_COMM, MAKES(COMM, 0)), comm, group, made_COMM) \
	ROW(Comm_create_group, WORKS, (ON_COMM, MAKES(COMM, 0)), comm, group, tag, made_COMM) \
	ROW(Cart_create, COLLECTS, (ON_COMM, MAKES(COMM, 0)), comm, n, list, second_list, reorder, made_COMM) \
	ROW(Cart_sub, COLLECTS, (ON_COMM, MAKES(COMM, 0)), comm, list, made_COMM) \
	ROW(Dist_graph_create_adjacent, COLLECTS, (ON_COMM, MAKES(COMM, 0)), comm, n, list, weights, second_n, second_list, second_weights, info, reorder, made_COMM) \
	ROW(Comm_set_attr, CALLS_BACK, (ON_COMM, .tag = key), comm, key, value) \
	ROW(Comm_delete_attr, CALLS_BACK, (ON_COMM, .tag = MPI_KEYVAL_INVALID), comm, key) \
	ROW(Comm_set_name, NAMES, (ON_COMM, .making = &(mpiguard_making){.name = name}), comm, name) \
	ROW(Comm_free, FREES, (ON_FREED(COMM)), made_COMM) \
	ROW(Comm_disconnect, FREES, (ON_FREED(COMM)), made_COMM) \
	ROW(Win_create_dynamic, COLLECTS, (ON_COMM, MAKES(WIN, 1)), info, comm, made_WIN) \
	ROW(Win_fence, COLLECTS, (ON_WIN), n, win) \
	ROW(Win_unlock, WORKS, (ON_WIN), peer, win) \
	ROW(Win_unlock_all, WORKS, (ON_WIN), win) \
	ROW(Win_flush, WORKS, (ON_WIN), peer, win) \
	ROW(Win_flush_all, WORKS, (ON_WIN), win) \
	ROW(Win_flush_local, WORKS, (ON_WIN), peer, win) \
	ROW(Win_flush_local_all, WORKS, (ON_WIN), win) \
	ROW(Win_complete, WORKS, (ON_WIN), win) \
	ROW(Win_wait, WORKS, (ON_WIN), win) \
	ROW(Win_free, FREES, (ON_FREED(WIN)), made_WIN) \
	ROW(File_open, COLLECTS, (ON_COMM, MAKES(FILE, 1, name)), comm, name, n, info, made_FILE) \
	ROW(File_set_view, COLLECTS, (ON_FILE), file, offset, sent_type, type, name, info) \
	ROW(File_set_size, COLLECTS, (ON_FILE), file, offset) \
	ROW(File_preallocate, COLLECTS, (ON_FILE), file, offset) \
	ROW(File_set_atomicity, COLLECTS, (ON_FILE), file, n) \
	ROW(File_sync, COLLECTS, (ON_FILE), file) \
	ROW(File_close, FREES, (ON_FREED(FILE)), made_FILE)
