#include <hdf5.h>

// Writes each rank's number to ranks.h5 over the given communicator, and leaves
// the sum of what it reads back in its place.
void write_ranks(int *argument) {
	MPI_Comm comm = MPI_Comm_f2c(*argument);
	int rank, size, back[16] = {0};
	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &size);
	hsize_t all = size, one = 1, mine = rank;

	hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
	H5Pset_fapl_mpio(access, comm, MPI_INFO_NULL);
	H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
	hid_t file = H5Fcreate("ranks.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
	hid_t space = H5Screate_simple(1, &all, NULL), cell = H5Screate_simple(1, &one, NULL);
	hid_t set = H5Dcreate2(file, "ranks", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
	H5Sselect_hyperslab(space, H5S_SELECT_SET, &mine, NULL, &one, NULL);
	H5Dwrite(set, H5T_NATIVE_INT, cell, space, transfer, &rank);
	H5Fflush(file, H5F_SCOPE_GLOBAL);
	MPI_Barrier(comm);
	H5Dread(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, transfer, back);
	H5Dclose(set);
	H5Fclose(file);
	H5close();

	*argument = 0;
	for (int i = 0; i < size; i++) *argument += back[i];
}
