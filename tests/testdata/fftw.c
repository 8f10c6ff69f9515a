// A client of FFTW, with the routines that components_test.go describes.
#include <complex.h>
#include <fftw3-mpi.h>
#include <math.h>

enum { N = 10 };
static fftw_plan plan;
static fftw_complex *cells;
static ptrdiff_t rows, first;

void start(int *argument) {
	MPI_Comm comm = MPI_Comm_f2c(*argument);
	fftw_mpi_init();
	cells = fftw_alloc_complex(fftw_mpi_local_size_2d(N, N, comm, &rows, &first));
	plan = fftw_mpi_plan_dft_2d(N, N, cells, cells, comm, FFTW_FORWARD, FFTW_ESTIMATE);
}

// A plane wave turns into one peak.
void work(int *right) {
	for (int i = 0; i < rows * N; i++) cells[i] = cexp(2 * M_PI * I * (7 * (first + i / N) + 3 * (i % N)) / N);
	fftw_execute(plan);
	*right = 0;
	for (int i = 0; i < rows * N; i++) *right += cabs(cells[i] - (first + i / N == 7 && i % N == 3) * N * N) < 1e-9;
}

// Once FFTW has been cleaned up, it cannot read the other rank's wisdom.
void give_up(int *rank) {
	if (*rank == 1) fftw_cleanup();
	fftw_mpi_broadcast_wisdom(MPI_COMM_WORLD);
}

void finish(int *unused) {
	fftw_destroy_plan(plan);
	fftw_free(cells);
	fftw_mpi_cleanup();
}
