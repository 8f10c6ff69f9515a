! Both routines take a communicator, and leave their result in its place.
subroutine sum_ranks(argument) bind(c)
  implicit none
  include 'mpif.h'
  integer :: argument, rank, total, ierr
  call MPI_Comm_rank(argument, rank, ierr)
  call MPI_Allreduce(rank, total, 1, MPI_INTEGER, MPI_SUM, argument, ierr)
  argument = total
end subroutine

subroutine send_to_nobody(argument) bind(c)
  implicit none
  include 'mpif.h'
  integer :: argument, ierr
  call MPI_Send(argument, 1, MPI_INTEGER, 999, 0, argument, ierr)
  argument = ierr
end subroutine
