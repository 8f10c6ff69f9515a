! Each routine takes a communicator, and leaves its result in that place.
! The preprocessor chooses among MPI's three bindings.
#if defined(F08)
#define BINDING use mpi_f08
#define COMM MPI_Comm(argument)
#elif defined(MODULE)
#define BINDING use mpi
#define COMM argument
#else
#define BINDING include 'mpif.h'
#define COMM argument
#endif

subroutine sum_ranks(argument) bind(c)
  BINDING
  integer :: argument, rank, total, ierr
  call MPI_Comm_rank(COMM, rank, ierr)
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, COMM, ierr)
  argument = total
end subroutine

subroutine send_to_nobody(argument) bind(c)
  BINDING
  integer :: argument, ierr
  call MPI_Send(argument, 1, MPI_INTEGER, 999, 0, COMM, ierr)
  argument = ierr
end subroutine

! Rank 1 never sends.
subroutine receive_in_vain(argument) bind(c)
  BINDING
  integer :: argument, rank, message, ierr
  call MPI_Comm_rank(COMM, rank, ierr)
  if (rank == 0) call MPI_Recv(message, 1, MPI_INTEGER, 1, 7, COMM, MPI_STATUS_IGNORE, ierr)
end subroutine
