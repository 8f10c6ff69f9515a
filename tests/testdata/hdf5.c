// A client of HDF5, with the routines that components_test.go describes.
#include <hdf5.h>

enum { N = 100 };
static MPI_Comm comm;
static hid_t file, set, space, transfer;

void start(int *argument) {
	comm = MPI_Comm_f2c(*argument);
	hid_t access = H5Pcreate(H5P_FILE_ACCESS);
	transfer = H5Pcreate(H5P_DATASET_XFER);
	H5Pset_fapl_mpio(access, comm, MPI_INFO_NULL);
	H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
	file = H5Fcreate("squares.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
	H5Pclose(access);
	space = H5Screate_simple(1, (hsize_t[]){N}, NULL);
	set = H5Dcreate2(file, "squares", H5T_NATIVE_INT, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
}

// Each rank writes its share of the squares, and checks the next rank's.
void work(int *right) {
	int rank, size, cells[N];
	MPI_Comm_rank(comm, &rank);
	MPI_Comm_size(comm, &size);
	hsize_t share = N / size, mine = rank * share, next = (rank + 1) % size * share;
	for (int i = 0; i < share; i++) cells[i] = (mine + i) * (mine + i);
	hid_t memory = H5Screate_simple(1, &share, NULL);
	H5Sselect_hyperslab(space, H5S_SELECT_SET, &mine, NULL, &share, NULL);
	H5Dwrite(set, H5T_NATIVE_INT, memory, space, transfer, cells);
	H5Fflush(file, H5F_SCOPE_GLOBAL);
	MPI_Barrier(comm);
	H5Dread(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, transfer, cells);
	H5Sclose(memory);
	*right = 0;
	for (int i = next; i < next + share; i++) *right += cells[i] == i * i;
}

static herr_t abort_job(hid_t stack, void *unused) { return MPI_Abort(comm, 86); }

// HDF5 itself never calls MPI_Abort, so programs do that in its error handler.
void give_up(int *rank) {
	H5Eset_auto2(H5E_DEFAULT, abort_job, NULL);
	if (*rank == 1) H5Dclose(H5I_INVALID_HID);
}

void finish(int *unused) {
	H5Dclose(set);
	H5Fclose(file);
	H5close();
}
